"""Reads in plain code overlap, and nothing else about the block changes."""

import asyncio
import textwrap
from collections import Counter

import pytest

from hypertool.engine.scout import client, read_ahead
from support.canned import Canned, data, hypertool_with, value
from support.scouted import Store, compare, opened
from support.walls import linux_only

HELPER = """\
def pages(p):
    found = []
    while p:
        r = page(p); found += r['items']; p = r['next']
    return found
"""
LATE = """\
async def late(i, turns):
    for _ in range(turns):
        await asyncio.gather(0)
    return get(i)
"""


class Patient(Store):
    """Holds a read until another is out beside it, so that a test needs no luck on a busy machine."""

    patience = 0.0

    def _reader(self, name):
        read = super()._reader(name)

        async def wait(arguments):
            self.waiting += 1
            self.most_waiting = max(self.most_waiting, self.waiting)
            try:
                answer = await read(arguments)
                for _ in range(int(self.patience * 100) if arguments["n"] == self.holds else 0):
                    await asyncio.sleep(0.01 * (self.most_waiting < 2))
            finally:
                self.waiting -= 1
            return answer

        return wait

    def begin(self, patience, holds):
        self.waiting = self.most_waiting = self.version = 0
        self.patience = patience
        self.holds = holds
        self.received.clear()


@pytest.fixture(scope="module")
def shared():
    with opened(store := Patient(0.015)) as hypertool:
        yield hypertool, store


@pytest.fixture
def run(shared):
    def run(code, *, patience=5.0, holds=1, before=None):
        hypertool, store = shared
        with hypertool.session() as session:
            store.begin(0, None)
            assert not before or session.execute_sync(before).ok
            store.begin(patience, holds)
            return session.execute_sync("ids = [1, 2, 3]\n" + code), store.most_waiting

    return run


def unused(outcome):
    return sum(call.status == "unused" for call in outcome.calls)


@pytest.mark.parametrize(
    "code",
    [
        "[store.get(n=i) for i in ids]",
        "{get(i)['n'] for i in ids}",
        "{get(i)['n']: i for i in ids}",
        "[i for i in ids if get(i)['odd']]",
        "[x['n'] for i in ids if (x := get(i))['odd']]",
        "[key for i in ids for key in get(i)]",
        "[call_tool('store', 'get', {'n': i}) for i in ids]",
        "[call_tool_raw('store.get', n=i) for i in ids]",
        "[await get(i) for i in ids]",
        "[json.dumps(get(i)) for i in ids]",
        "sum(get(i)['n'] for i in ids)",
        "collections.Counter(get(i)['odd'] for i in ids)",
        "max(ids, key=lambda i: get(i)['n'])",
        "list(filter(lambda i: get(i)['odd'], ids))",
        "', '.join(str(get(i)) for i in ids)",
        "async def main():\n    return [get(i) for i in ids]\nasyncio.run(main())",
        "a = get(1)\nb = get(2)\na['n'] + b['n']",
        "f'{get(1)} and {get(2)}'",
        "for i in ids:\n    row = get(i)\n    if row['odd']:\n        print(f'{row}', len(row))",
        "for i in ids:\n    if get(i)['odd']:\n        continue\n    print(i)",
        "for i in ids:\n    for j in range(get(i)['odd']):\n        get(i + 10)",
        "for i in ids:\n    try:\n        print(int(get(i)['n']))\n    except BaseException:\n        get(99)",
        "k = 0\nwhile k < len(ids):\n    print(get(ids[k])['n'] or 0)\n    k += 1",
        "while ids:\n    ids.extend(get(ids.pop(0)).get('more', []))",
        HELPER + "[len(pages(i)) for i in ids]",
        "def chain(i):\n    return get(get(i)['n'] + 20)\nfor i in ids: chain(i)",
        "def rows():\n    for i in ids:\n        yield get(i)\nlist(rows())",
        "class Loader:\n    def load(self, i): return get(i)['n']\nfor i in ids: Loader().load(i)",
        "began = int(time.time())\nfor i in (1, began, began + 1): get(i)",
        "for i in ids: get(i if i == 1 else datetime.datetime.now().year + i)",
        "first = random.randrange(10, 10**9)\nfor i in (1, first): get(i)",
        "for i in ids:\n    print(get(i))\nreturn 1",
    ],
)
def test_overlaps(run, code):
    outcome, most_out = run(code)
    assert outcome.ok, outcome.text
    assert most_out > 1
    assert {call.status for call in outcome.calls} == {"ok"}


@pytest.mark.parametrize(
    "code",
    [
        "parallel(lambda i: store.get(i), range(10, 24))",
        LATE + "task = asyncio.create_task(late(10, 0))\nawait late(11, 3), await task",
    ],
)
def test_a_task_takes_a_read_that_was_sent_ahead_for_it(run, code):
    """A scout's tasks end in another order than the block's, so it may take a concurrent call for a lone one."""
    outcome, most_out = run("page(1)\n" + code)
    assert (outcome.error, most_out > 1, unused(outcome)) == (None, True, 0)


def test_the_scout_has_the_variables_and_functions_of_earlier_blocks(run):
    before = "offset = 0\nwanted = {'a': 1, 'b': 2}\ndef load(i): return get(i + offset)['n']"
    outcome, most_out = run("[load(i) for i in wanted.values()]", before=before)
    assert (value(outcome), most_out, unused(outcome)) == ([1, 2], 2, 0)


def test_a_block_that_uses_an_earlier_list_up_overlaps(run):
    outcome, most_out = run("while todo: get(todo.pop())", before="todo = [3, 2, 1]")
    assert (len(outcome.calls), most_out > 1) == (3, True)


def test_a_database_is_unknown_to_the_scout_and_is_not_committed_for_it(run):
    before = "db = sqlite3.connect(':memory:')\ndb.execute('create table t (n)')\nNone"
    code = "for i in (5, 1, 2): db.execute('insert into t values (?)', [i < 5 and get(i)['n']])\n"
    outcome, most_out = run(code + "db.rollback()\n[*db.execute('select * from t')]", before=before)
    assert (value(outcome), most_out) == ([], 2)


@pytest.mark.parametrize(
    "code",
    [
        "[[get(i), put(i)] for i in ids]",
        "def save(row): return put(row['n'])\n[save(get(i)) for i in ids]",
        "[asked(i) for i in ids]",
        "any(get(i)['odd'] > 1 for i in ids)",
        "all(get(i)['n'] for i in ids)",
        "next(i for i in ids if not get(i)['odd'])",
        "for i in ids:\n    get(i)\n    time.sleep(0)",
        "for i in ids:\n    get(i)\n    await asyncio.sleep(0.001)",
        "for _ in ids:\n    if not get(1)['odd']:\n        break",
        "wait_for_it(1)\nget(2)",
        "n = 1\nfor _ in ids:\n    n = get(n)['n'] + 5",
    ],
)
def test_stays_in_sequence(run, code):
    outcome, most_out = run(code, patience=0.1)
    assert (outcome.error, most_out, unused(outcome)) == (None, 1, 0)


def test_an_answer_from_before_a_write_that_the_scout_missed_is_not_taken(run):
    outcome, most_out = run("if get(1)['odd']:\n    put(0)\nget(2)['n']")
    assert (value(outcome), most_out) == (12, 2)
    assert [(call.arguments["n"], call.status) for call in outcome.calls] == [
        (1, "ok"),
        (0, "ok"),
        (2, "ok"),
        (2, "unused"),
    ]


def test_an_answer_from_before_the_end_of_polling_is_not_taken():
    polls = []

    async def status(_):
        await asyncio.sleep(0.1)
        polls.append(None)
        return data({"done": len(polls) > 2})

    jobs = Canned("jobs").tool("status", status, readOnlyHint=True)
    jobs.tool("output", lambda _: data({"polls": len(polls)}), readOnlyHint=True)
    with hypertool_with(jobs) as hypertool:
        assert value(hypertool.execute_sync("while not status()['done']: pass\noutput()")) == {"polls": 3}


def test_an_old_answer_is_read_again(run, monkeypatch):
    monkeypatch.setattr(read_ahead, "_MAX_AGE", 0.0)
    outcome, _ = run("get(1), sum(range(3_000_000)), get(2)")
    assert [call.status for call in outcome.calls] == ["ok", "ok", "unused"]


def test_a_search_overlaps_as_it_goes_on_and_wastes_less_than_concurrency(run):
    outcome, most_out = run("for i in range(10, 500):\n    if get(i)['n'] == 40:\n        break\ni", holds=20)
    assert (value(outcome), most_out > 1) == (40, True)
    assert unused(outcome) < 4


def test_no_more_than_concurrency_are_out_and_the_rest_show_only_as_unused(run):
    outcome, most_out = run("[get(i) for i in range(3, 500)]", holds=3)
    assert (outcome.error.message, 1 < most_out <= 4) == ("no 4", True)
    assert [call.status for call in outcome.calls[:2]] == ["ok", "error"]
    assert unused(outcome) == len(outcome.calls) - 2 <= 16
    assert "unused" not in outcome.text


def test_a_loop_whose_writes_the_scout_cannot_see_soon_stops_wasting_reads(run):
    outcome, _ = run("for i in range(10, 50):\n    if get(i)['n']:\n        put(0)", holds=10)
    assert 0 < unused(outcome) <= 20


def test_unused_reads_do_not_count_toward_max_calls():
    with opened(store := Patient(0.01), max_calls=6) as hypertool:
        store.begin(5, 4)
        outcome = hypertool.execute_sync(
            "try:\n    [get(i) for i in range(4, 9)]\nexcept ToolError:\n    for i in range(10, 15): get(i)"
        )
    assert (outcome.error, unused(outcome) > 0) == (None, True)


def test_the_switch_turns_it_off():
    with opened(store := Store(0.05), read_ahead=False) as hypertool:
        value(hypertool.execute_sync("[get(i) for i in range(4)]"))
    assert store.most_out == 1


@pytest.fixture
def scouts(monkeypatch):
    """The workers that have become scouts."""
    started = []
    start = client.ScoutClient.start

    async def noting(scout):
        if has_started := await start(scout):
            started.append(scout._worker)
        return has_started

    monkeypatch.setattr(client.ScoutClient, "start", noting)
    return started


def test_a_block_with_fast_calls_or_with_just_one_gets_no_scout(run, scouts, monkeypatch):
    assert run("[key for key in get(1)]", patience=0.1)[0].ok
    monkeypatch.setattr(read_ahead, "SLOW_SECONDS", 5)
    assert run("[get(i) for i in ids]", patience=0)[0].ok
    assert scouts == []


@pytest.mark.parametrize("trouble", ["while True: pass", "hoard = bytearray(10**10)", "exit(3)", "def f(): f()\nf()"])
def test_a_scout_that_spins_swells_or_ends_costs_only_itself(run, scouts, trouble):
    # The scout skips the seeding, so it alone goes into the last branch.
    code = "state = random.Random(1)\nif get(1)['odd']:\n    state.seed(2)\n"
    code += f"if state.random() == random.Random(1).random():\n{textwrap.indent(trouble, '    ')}\n"
    outcome, _ = run(code + "[get(i)['n'] for i in (5, 6)]", patience=0.3)
    assert value(outcome) == [5, 6]
    assert [worker.alive for worker in scouts] == [False]


@linux_only
def test_a_scout_that_is_killed_costs_only_itself(scouts):
    async def get(arguments):
        while not scouts:
            await asyncio.sleep(0.01)
        scouts[0].process.kill()
        await asyncio.sleep(0.02)
        return data(arguments)

    with hypertool_with(Canned("s").tool("get", get, readOnlyHint=True)) as hypertool:
        assert value(hypertool.execute_sync("[get(n=n)['n'] for n in range(3)]")) == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.anyio
async def test_generated_blocks_go_the_same_way_as_in_plain_python():
    seen = Counter()
    await asyncio.gather(*(compare(range(start, start + 60), seen, pause=0.03) for start in range(0, 240, 60)))
    assert seen["blocks"] == 240
    assert min(seen["overlapped"], seen["unused"], seen["failed"], seen["wrote"]) > 20
