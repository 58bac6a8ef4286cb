"""A ticket desk that keeps a ledger of every write it applies."""

import asyncio
import json

from support.canned import Canned, data

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
EDIT = {"type": "object", "properties": {"old": TEXT, "new": TEXT}, "required": ["old", "new"]}


class Desk(Canned):
    def __init__(self, name="desk"):
        super().__init__(name)
        self.ledger, self.tickets = [], {}
        title = {"properties": {"title": TEXT}, "required": ["title"]}
        more = {"priority": {"enum": ["low", "high"]}, "body": TEXT}
        self.tool("create_ticket", self._create, properties=title["properties"] | more, required=["title"])
        self.tool("slow_create", self._create_and_stall, **title)
        self.tool("delete_ticket", self._delete, **title)
        self.tool("set_status", self._set, properties={"status": TEXT}, idempotentHint=True)
        self.tool(
            "edit",
            "edited",
            properties={"id": WHOLE, "edits": {"type": "array", "items": EDIT}},
            required=["id", "edits"],
        )
        self.tool("write_query", "Database error: no such table: t", properties={"query": TEXT})
        self.tool("list_tickets", lambda _: json.dumps(list(self.tickets.values())), readOnlyHint=True)
        self.tool("get_ticket", self._get, readOnlyHint=True, **title)
        self.tool("page", '{"items": [{"id": 1, "owner": null}], "next": null}', readOnlyHint=True)
        self.tool("log", "Commit: abc\nAuthor: dev-a", readOnlyHint=True)
        self.tool("wrapped", data({"result": '{"a": 1}'}), output={"properties": {"result": TEXT}}, readOnlyHint=True)

    def _create(self, arguments):
        self.ledger.append(("create", arguments["title"]))
        self.tickets[arguments["title"]] = ticket = {"id": len(self.ledger), "title": arguments["title"]}
        return json.dumps(ticket)

    async def _create_and_stall(self, arguments):
        self._create(arguments)
        await asyncio.Event().wait()

    def _delete(self, arguments):
        self.ledger.append(("delete", arguments["title"]))
        self.tickets.pop(arguments["title"], None)
        return "deleted"

    def _set(self, arguments):
        self.ledger.append(("set", arguments["status"]))
        return "set"

    def _get(self, arguments):
        if ticket := self.tickets.get(arguments["title"]):
            return json.dumps(ticket)
        return {"content": [{"type": "text", "text": "No such ticket."}], "isError": True}

    def created(self):
        return [title for kind, title in self.ledger if kind == "create"]
