import re

from hypertool import HyperTool
from support.extras import ROOT


def test_the_failure_and_repair_in_the_docs_are_what_the_model_sees():
    page = (ROOT / "docs/recovery.md").read_text("utf-8")
    turns = re.findall(r"```python\n(.*?)\n```\n\n```text\n(.*?)\n```", page, re.DOTALL)
    assert len(turns) == 2
    with HyperTool(demo=True) as hypertool, hypertool.session() as session:
        assert [(code, session.execute_sync(code).text) for code, _ in turns] == turns
