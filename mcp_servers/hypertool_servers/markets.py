"""Companies, share prices and exchange rates."""

import datetime
from typing import Literal

from mcp.server import MCPServer
from typing_extensions import TypedDict

from hypertool_servers.common import READS, Page, PageNumber, PageSize, new_server, one, paged
from hypertool_servers.generate import TODAY
from hypertool_servers.world import World

Currency = Literal["USD", "EUR", "GBP", "JPY", "CHF"]


class Company(TypedDict):
    ticker: str
    name: str
    sector: str
    currency: str
    employees: int
    founded: int
    shares: int
    headquarters_id: str
    repo_owner: str
    profile: str


class Price(TypedDict):
    ticker: str
    currency: str
    date: str
    open: float
    high: float
    low: float
    close: float
    volume: int


class Rate(TypedDict):
    base: str
    quote: str
    date: str
    rate: float


_PRICES = "SELECT currency, prices.* FROM prices JOIN companies USING (ticker) WHERE ticker = ?"


def build(world: World) -> MCPServer:
    server = new_server("markets", f"Companies, daily share prices and exchange rates, for the half year to {TODAY}.")

    @server.tool(annotations=READS)
    def list_companies(
        sector: Literal["software", "energy", "health", "logistics", "retail"] | None = None,
        name_contains: str = "",
        page: PageNumber = 1,
        per_page: PageSize = 20,
    ) -> Page[Company]:
        """List synthetic companies. `headquarters_id` is a place id, and `repo_owner` owns its repositories."""
        sql = """SELECT * FROM companies WHERE sector = coalesce(?, sector) AND instr(lower(name), lower(?))
            ORDER BY ticker"""
        return paged(world.rows(sql, sector, name_contains), page, per_page)

    @server.tool(annotations=READS)
    def get_company(ticker: str) -> Company:
        """Get one synthetic company by its ticker."""
        rows = world.rows("SELECT * FROM companies WHERE ticker = ?", ticker)
        company: Company = one(rows, f"No company has the ticker {ticker!r}. list_companies finds one by its name.")
        return company

    @server.tool(annotations=READS)
    def get_quote(ticker: str, date: datetime.date = TODAY) -> Price:
        """Get a synthetic share price for one trading day, in the company's own currency."""
        get_company(ticker)
        price: Price = one(world.rows(f"{_PRICES} AND date = ?", ticker, str(date)), _closed(date))
        return price

    @server.tool(annotations=READS)
    def get_price_history(
        ticker: str,
        start: datetime.date | None = None,
        end: datetime.date = TODAY,
        page: PageNumber = 1,
        per_page: PageSize = 30,
    ) -> Page[Price]:
        """List synthetic daily share prices, oldest first. Both dates are included."""
        get_company(ticker)
        rows = world.rows(f"{_PRICES} AND date BETWEEN ? AND ? ORDER BY date", ticker, str(start or ""), str(end))
        return paged(rows, page, per_page)

    @server.tool(annotations=READS)
    def get_exchange_rate(base: Currency, quote: Currency, date: datetime.date = TODAY) -> Rate:
        """Get a synthetic exchange rate: how much of the currency `quote` one unit of `base` buys."""
        sql = "SELECT usd FROM rates WHERE currency = ? AND date = ?"
        base_usd, quote_usd = (one(world.rows(sql, code, str(date)), _closed(date))["usd"] for code in (base, quote))
        return {"base": base, "quote": quote, "date": str(date), "rate": round(base_usd / quote_usd, 6)}

    return server


def _closed(date: datetime.date) -> str:
    return f"There was no trading on {date}. Markets are open on weekdays from 2025-01-01 to {TODAY}."
