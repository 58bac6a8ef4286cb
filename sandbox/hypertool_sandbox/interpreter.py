"""Runs one session's blocks, each from its text to its `Done`."""

import ast
import asyncio
import gc
import inspect
import linecache
import sys
import warnings
from collections import deque
from functools import partial
from types import CodeType
from typing import Any

from hypertool_sandbox import failure
from hypertool_sandbox.brake import Brake
from hypertool_sandbox.errors import Refused
from hypertool_sandbox.forecast import Forecaster
from hypertool_sandbox.language import attributes, source, value
from hypertool_sandbox.language.compiler import Compiled, Compiler
from hypertool_sandbox.language.overlap import Overlap
from hypertool_sandbox.language.precheck import Precheck
from hypertool_sandbox.language.read_ahead import ReadAhead
from hypertool_sandbox.language.survey import Survey
from hypertool_sandbox.library import replacements
from hypertool_sandbox.library.builtin_names import block_builtins
from hypertool_sandbox.library.modules import Modules
from hypertool_sandbox.link import Link
from hypertool_sandbox.namespace import MISSING, Namespace
from hypertool_sandbox.output import Output
from hypertool_sandbox.plain import TooDeep, TooLarge, ValueConverter
from hypertool_sandbox.protocol import Done, Failure, Options, Run, frame, past_limit
from hypertool_sandbox.saved.shelf import Shelf
from hypertool_sandbox.tasks.helpers import asyncio_helpers, parallel_on
from hypertool_sandbox.tasks.loop import Loop, awaitable
from hypertool_sandbox.tools import Gateway

_SOURCES_KEPT = 200  # For the lines of functions that earlier blocks defined.
_RECURSION_WHILE_COMPILING = 12_000  # The policy takes several frames for each level of a long expression.


class _Hooks:
    """What rewritten code calls."""

    def __init__(self, brake: Brake, loop: Loop, namespace: Namespace, forecaster: Forecaster) -> None:
        self.foresee, self.foreseen, self.arguments = forecaster.foresee, forecaster.foreseen, forecaster.arguments
        self.read, self.read_formatter = attributes.read, attributes.read_formatter
        self.own, self.pattern = attributes.own, attributes.pattern
        self.module, self.member = namespace.modules.module, namespace.modules.member
        self.import_all = lambda name: sys._getframe(1).f_globals.update(namespace.modules.all_members(name))
        self.awaitable, self.overlap, self.caught = awaitable, loop.overlap, brake.caught
        self.fell_through = lambda: MISSING
        self.result_is_assigned = False

    def assigned(self, value: Any) -> Any:
        self.result_is_assigned = True
        return value


class Interpreter:
    """Built once in the template, so that a new worker has nothing left to set up."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.brake = Brake(options.memory_mb)
        self.link = Link(self.brake)
        self._loop = Loop(self.link, self.brake)
        self._gateway = Gateway(self.link, self._loop, options)
        self._output = Output(self.link, self.brake, options.max_printed)
        # Whole modules lead anywhere, so with those the guards would only get in the way.
        guarded = options.policy and not options.modules
        modules = Modules(
            replacements.replacements(self.brake) | {"asyncio": asyncio_helpers(self._loop)}, options.modules
        )
        parallel = parallel_on(self._loop, options.concurrency)
        self._namespace = Namespace(self._gateway, modules, block_builtins(guard_attributes=guarded), parallel)
        self._forecaster = Forecaster(self._gateway, self._loop, options.concurrency, self._namespace.is_generic_caller)
        self._hooks = _Hooks(self.brake, self._loop, self._namespace, self._forecaster)
        self._compiler = Compiler(self._hooks, policy=options.policy, guard_attributes=guarded)
        self._files: deque[str] = deque()
        shelf = Shelf(self._gateway, self._namespace, self._loop, self._compile_file, self._files)
        self._gateway.load = shelf.load
        self._namespace.add_helper(shelf.save_tool)
        self._blocks = 0
        self._last_value: Any = None
        replacements.hide_our_frames()
        if guarded:
            replacements.guard_library(self._compiler.generated, self._namespace.variables)
        if not options.policy:
            self._namespace.drop_policy()
        attributes.mark_library_classes()

    def take_over_process(self) -> None:
        sys.modules["__main__"] = self._namespace.main
        sys.unraisablehook = lambda _: None
        warnings.showwarning = lambda *_args, **_kwargs: None
        sys.setrecursionlimit(1050)  # Python's usual depth, on top of our own frames.
        gc.set_threshold(20_000)  # Blocks build rows by the thousand, and the usual 700 would keep rescanning them.
        self._loop.install()

    def warm_up(self) -> None:
        """Runs a block of our own, so that a spare has copied the pages that the first real one will write to."""
        frame(self.run(Run("[str(n + 1) for n in range(2)]", {}, [])))
        self._blocks -= 1

    def keep_result(self) -> None:
        self._namespace.variables["last_result"] = self._last_value

    def run(self, request: Run) -> Done:
        block = self._begin(request)
        try:
            self.brake.release()
            try:
                done = self._run(block, request.code)
                self.brake.check()
            finally:
                self.brake.running = False
        except BaseException as error:
            self.brake.notice(error)
            done = self._failed(block, error)
        self._end(block)
        return done

    def _begin(self, request: Run) -> "_Block":
        namespace = self._namespace
        if request.servers is not None:
            namespace.set_servers(request.servers)
        namespace.variables.update(request.variables, __builtins__=namespace.beneath)
        sys.stdout = sys.stderr = self._output
        self._output.begin()
        self._hooks.result_is_assigned = False
        self._last_value = None
        self._blocks += 1
        self._files.append(failure.BLOCK_FILE.format(self._blocks))
        if len(self._files) > _SOURCES_KEPT:
            linecache.cache.pop(self._files.popleft(), None)
        return _Block(
            self._files[-1], dict(zip(namespace.variables, map(id, namespace.variables.values()), strict=True))
        )

    def _end(self, block: "_Block") -> None:
        self._loop.clear()
        self._forecaster.clear()
        self._output.send()
        variables = self._namespace.variables
        for name in block.task_lists:
            if type(variables.get(name)) in (list, tuple):
                variables[name] = type(variables[name])(map(_settled, variables[name]))
        variables.pop(value.FINAL, None)
        self._gateway.last_value = None
        self._gateway.loaded.clear()
        attributes.forget_cleared()
        self.brake.keep_reserve()

    def _run(self, block: "_Block", text: str) -> Done:
        usual_depth = sys.getrecursionlimit()
        sys.setrecursionlimit(_RECURSION_WHILE_COMPILING)
        try:
            compiled = self._compile(block, text)
        except (RecursionError, MemoryError):  # The parser's word for it, too.
            raise Refused([Failure("SyntaxError", "The code is nested too deeply for Python to compile.")]) from None
        finally:
            sys.setrecursionlimit(usual_depth)
        block.started = True
        try:
            result = self._execute(compiled)
            self._last_value = None if result is MISSING else result
            return Done() if result is MISSING else Done(self._as_data(result), has_value=True)
        finally:
            self._loop.wind_down()

    def _compile(self, block: "_Block", text: str) -> Compiled:
        _remember(block.filename, text)
        tree, parsed = source.parse(text, block.filename)
        if parsed != text:
            _remember(block.filename, parsed)
        if not tree.body:
            raise Refused([Failure("EmptyBlock", "The block is empty.", hint="Send Python code that sets `result`.")])
        block.survey = survey = Survey(tree)
        block.task_lists = self._check_and_rewrite(text, survey, self._namespace)
        return self._compiler.block(tree, survey, block.filename)

    def _compile_file(self, text: str, filename: str, namespace: Namespace) -> CodeType:
        _remember(filename, text)
        survey = Survey(tree := ast.parse(text, filename))
        self._check_and_rewrite(text, survey, namespace, is_file=True)
        return self._compiler.file(tree, survey, filename)

    def _check_and_rewrite(self, text: str, survey: Survey, namespace: Namespace, *, is_file: bool = False) -> set[str]:
        """Returns the variables that will hold tasks for a while."""
        tools = Precheck(survey, namespace, self._gateway, is_file=is_file).run() if self._options.policy else {}
        task_lists: set[str] = set()
        gathered: list[ast.expr | None] = []
        if survey.all(ast.Await) or "asyncio" in text or "gather" in text:
            overlap = Overlap(survey, partial(namespace.asyncio_name, survey=survey))
            overlap.rewrite()
            task_lists, gathered = overlap.lists, overlap.collections
        if any(tools.values()):
            ReadAhead(survey, namespace, tools).rewrite(gathered)
        return task_lists

    def _execute(self, compiled: Compiled) -> Any:
        variables = self._namespace.variables
        try:
            pending, code = eval(compiled.code, variables), compiled.code
            if compiled.in_function:
                function = variables.pop(value.BODY)
                pending, code = function(), function.__code__
            returned = self._loop.run_until_complete(pending) if code.co_flags & inspect.CO_COROUTINE else pending
            if compiled.in_function and returned is not MISSING:
                return returned
        except SystemExit as leaving:
            if leaving.code not in (None, 0):
                raise
        final = variables.pop(value.FINAL, MISSING)
        is_call = self._namespace.is_tool(compiled.final_callee)
        if (final is None or final is MISSING or is_call) and self._hooks.result_is_assigned and "result" in variables:
            return variables["result"]
        return MISSING if final is None and not is_call else final

    def _as_data(self, result: Any) -> Any:
        options, advice = self._options, "It is kept as `last_result`: return a part of it."
        try:
            return ValueConverter(options.max_value_mb << 20, options.max_depth).encoded(result)
        except TooLarge:
            cause = past_limit("has too large a value", "max_value_mb", options.max_value_mb, advice)
        except (TooDeep, RecursionError):
            cause = past_limit("has too deeply nested a value", "max_depth", options.max_depth, advice)
        self.keep_result()
        raise self.brake.pull(cause)

    def _failed(self, block: "_Block", error: BaseException) -> Done:
        if not block.started and isinstance(error, Refused | SyntaxError):
            return Done(error=failure.refusal(error, block.filename), started=False)
        autopsy = failure.Autopsy(error, block.filename, self._namespace, self._gateway)
        if self.brake.pulled:
            cause = autopsy.located(self.brake.cause or Failure("Stopped", "The block was stopped."))
        else:
            cause = autopsy.failure()
        reached = next(iter(autopsy.lines()), sys.maxsize)
        return Done(
            error=cause, variables=block.variables_set(self._namespace.variables, reached), started=block.started
        )


class _Block:
    """What is known of the block that is running."""

    def __init__(self, filename: str, before: dict[str, int]) -> None:
        self.filename = filename
        self.started = False
        self.survey: Survey | None = None
        self.task_lists: set[str] = set()
        self._before = before  # Ids, not objects: holding those would keep `del` from freeing memory.

    def variables_set(self, variables: dict[str, Any], reached: int) -> dict[str, str]:
        if not self.survey:
            return {}
        assigned = value.top_level_names(self.survey)
        return {
            name: failure.summary(held)
            for name, held in variables.items()
            if name.isidentifier()
            and not name.startswith("__")
            and name not in self.survey.imported
            and (self._before.get(name) != id(held) or assigned.get(name, reached) < reached)
        }


def _remember(filename: str, text: str) -> None:
    linecache.cache[filename] = (len(text), None, [line + "\n" for line in text.split("\n")], filename)


def _settled(item: Any) -> Any:
    if not isinstance(item, asyncio.Future):
        return item
    return (item.exception() or item.result()) if item.done() and not item.cancelled() else None
