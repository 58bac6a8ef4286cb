"""How rewritten code reaches the worker: through a constant, which a block can neither name nor shadow."""

import ast
from types import CodeType
from typing import TypeVar

_PLACEHOLDER = "\0hooks\0"
Node = TypeVar("Node", bound=ast.AST)


def placed(node: Node, at: ast.AST) -> Node:
    return ast.fix_missing_locations(ast.copy_location(node, at))


def hook(name: str, at: ast.AST, *args: ast.expr | str | int | None) -> ast.Call:
    """A call to the hook `name`, standing where `at` stood."""
    function = placed(ast.Attribute(ast.Constant(_PLACEHOLDER), name, ast.Load()), at)
    given = [arg if isinstance(arg, ast.expr) else placed(ast.Constant(arg), at) for arg in args]
    return ast.copy_location(ast.Call(function, given, []), at)


def lambda_of(parameters: list[str], body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [ast.arg(name) for name in parameters], None, [], [], None, []), body)


def statement(call: ast.Call) -> ast.stmt:
    return ast.copy_location(ast.Expr(call), call)


def is_placeholder(value: object) -> bool:
    return type(value) is str and value == _PLACEHOLDER


def bound(code: CodeType, hooks: object) -> CodeType:
    """`code`, with the real hooks in place of the placeholder."""
    constants = tuple(
        bound(value, hooks) if isinstance(value, CodeType) else hooks if is_placeholder(value) else value
        for value in code.co_consts
    )
    return code.replace(co_consts=constants)
