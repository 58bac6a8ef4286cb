"""Search over the companies' documents."""

import re
from typing import Literal

from mcp.server import MCPServer
from typing_extensions import TypedDict

from hypertool_servers.common import READS, Page, PageNumber, PageSize, new_server, one, paged
from hypertool_servers.world import World


class _Heading(TypedDict):
    doc_id: str
    ticker: str
    kind: str
    date: str
    title: str


class Hit(_Heading):
    snippet: str


class Document(_Heading):
    text: str


def build(world: World) -> MCPServer:
    server = new_server("docs", "The companies' earnings reports, incident reports and announcements.")

    @server.tool(annotations=READS)
    def search_documents(
        query: str = "",
        ticker: str | None = None,
        kind: Literal["earnings", "incident", "announcement"] | None = None,
        page: PageNumber = 1,
        per_page: PageSize = 10,
    ) -> Page[Hit]:
        """Find synthetic documents that hold every word of the query. Title matches come first."""
        words = re.findall(r"\w+", query.lower())
        sql = """SELECT * FROM documents WHERE ticker = coalesce(?, ticker) AND kind = coalesce(?, kind)
            ORDER BY date DESC, doc_id"""
        hits = [row for row in world.rows(sql, ticker, kind) if all(word in row["text"].lower() for word in words)]
        hits.sort(key=lambda row: -sum(word in row["title"].lower() for word in words))
        for hit in hits:
            text = hit.pop("text")
            start = max(text.lower().find(words[0]) - 40, 0) if words else 0
            hit["snippet"] = text[start : start + 160]
        return paged(hits, page, per_page)

    @server.tool(annotations=READS)
    def get_document(doc_id: str) -> Document:
        """Get a synthetic document's whole text."""
        rows = world.rows("SELECT * FROM documents WHERE doc_id = ?", doc_id)
        document: Document = one(rows, f"No document has the id {doc_id!r}. search_documents gives ids.")
        return document

    return server
