"""One walk over a block, for the questions that later steps ask about its names."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NAMED_BINDERS = ("ExceptHandler", "MatchAs", "MatchStar", "TypeVar", "TypeVarTuple", "ParamSpec")


class Survey:
    """Scopes are not told apart: a name bound anywhere counts as bound everywhere, which is the safe side."""

    def __init__(self, tree: ast.Module) -> None:
        self.parent: dict[ast.AST, ast.AST] = {}
        self._by_kind: defaultdict[str, list[Any]] = defaultdict(list)
        nodes: list[ast.AST] = [tree]
        for node in nodes:
            self._by_kind[type(node).__name__].append(node)
            for field in node._fields:
                value = getattr(node, field, None)
                for child in value if type(value) is list else (value,):
                    if field != "ctx" and isinstance(child, ast.AST):
                        self.parent[child] = node
                        nodes.append(child)

        self.loads: defaultdict[str, list[ast.Name]] = defaultdict(list)
        self.assigned = {argument.arg for argument in self.all(ast.arg)}
        for name in self.all(ast.Name):
            if isinstance(name.ctx, ast.Load):
                self.loads[name.id].append(name)
            else:
                self.assigned.add(name.id)
        self.assigned.update(node.name for kind in _NAMED_BINDERS for node in self._by_kind.get(kind, ()))
        self.assigned.update(pattern.rest for pattern in self.all(ast.MatchMapping) if pattern.rest)
        self.defined = {
            node.name
            for kind in ("FunctionDef", "AsyncFunctionDef", "ClassDef")
            for node in self._by_kind.get(kind, ())
        }
        self.imported: dict[str, str] = {}  # A name, and the dotted path that it stands for.
        for alias in self.all(ast.alias):
            statement, top = self.parent[alias], alias.name.partition(".")[0]
            if isinstance(statement, ast.ImportFrom):
                self.imported[alias.asname or alias.name] = f"{statement.module}.{alias.name}"
            else:
                self.imported[alias.asname or top] = alias.name if alias.asname else top

    def all(self, kind: type[Node]) -> list[Node]:
        return self._by_kind.get(kind.__name__, [])

    def rebinds(self, name: str) -> bool:
        return name in self.assigned or name in self.defined

    def ancestors(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each enclosing node, innermost first, with the child that leads down to `node`."""
        while parent := self.parent.get(node):
            yield parent, node
            node = parent

    def scope(self, node: ast.AST) -> ast.AST | None:
        """The function or class that `node` is in."""
        return next((above for above, _ in self.ancestors(node) if isinstance(above, (*FUNCTIONS, ast.ClassDef))), None)
