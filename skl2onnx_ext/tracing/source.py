"""Recompiles a user's function with hooks, for what Python lets no proxy see: branches, `is`, `try` and literals.

    x = 1 if a is None else {"k": b}

becomes, with `T` for the class in `hooks.py`:

    def statement():
        nonlocal x
        x = T.value(lambda: 1 if T.is_(a, None) else T.dictionary([("k", b)]))
    T.statement(statement)

The hooks can run such a piece again, and its closure shows them every variable that it uses. Lines keep their numbers.
"""

import __future__

import ast
import dis
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from ..registry.own_code import code_objects
from ..utils.arrays import group_by
from ..utils.quiet import quiet

HOOKS, PIECE = "__skl2onnx_ext_hooks__", "__skl2onnx_ext_piece__"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
#: What would mean something else inside a nested function.
_BOUND_TO_FRAME = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)
_NEVER_BRANCH = (*_SCOPES, ast.Import, ast.ImportFrom, ast.Pass, ast.Raise, ast.Delete)
_MAY_BRANCH = (ast.IfExp, ast.BoolOp, ast.Call, ast.Subscript, ast.Compare, ast.UnaryOp)
_NEW_OBJECTS = (ast.Set, ast.SetComp, ast.ListComp, ast.JoinedStr, ast.BinOp)
_LOGGING_METHODS = ("debug", "info", "warning", "warn", "error", "exception", "critical")
#: Unlike the instructions for calls, these do not depend on what else was compiled with the function.
_TELLING_INSTRUCTIONS = ("LOAD_CONST", "LOAD_SMALL", "COMPARE", "BINARY", "UNARY", "STORE", "CONTAINS", "IS_OP")


def with_hooks(code: CodeType) -> CodeType:
    """The code itself if its source cannot be found, or has changed since it was compiled."""
    source = "".join(linecache.getlines(code.co_filename))
    flags = code.co_flags & __future__.annotations.compiler_flag
    pairs = _compiled(source, code.co_filename, flags).get((code.co_name, code.co_firstlineno), ())
    return next((new for old, new in pairs if _outline(old) == _outline(code)), code)


@lru_cache(maxsize=1024)
def globals_set_by(code: CodeType) -> list[str]:
    instructions = (each for own in code_objects(code) for each in dis.get_instructions(own))
    return sorted({each.argval for each in instructions if each.opname == "STORE_GLOBAL"})


@lru_cache(maxsize=64)
def _compiled(source: str, file: str, flags: int) -> dict[tuple[str, int], list[tuple[CodeType, CodeType]]]:
    """Each function of the file without and with hooks. Compiling all of it keeps their scopes."""
    try:
        with quiet():
            trees = ast.parse(source), ast.fix_missing_locations(_Module().visit(ast.parse(source)))
            old, new = (_by_place(compile(each, file, "exec", flags, dont_inherit=True)) for each in trees)
    except SyntaxError:
        return {}
    return {
        place: [pair for pair in zip(codes, others, strict=True) if pair[0].co_freevars == pair[1].co_freevars]
        for place, codes in old.items()
        if len(others := new.get(place, [])) == len(codes)
    }


def _by_place(module: CodeType) -> dict[tuple[str, int], list[CodeType]]:
    own = (each for each in code_objects(module) if not _is_piece(each))
    return group_by(own, lambda each: (each.co_name, each.co_firstlineno))


def _is_piece(code: CodeType) -> bool:
    return PIECE in code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


def _outline(code: CodeType) -> list[Any]:
    return [
        (own.co_names, own.co_varnames, own.co_freevars, [(each.opname, repr(each.argval)) for each in _telling(own)])
        for own in code_objects(code)
    ]


def _telling(code: CodeType) -> Iterator[dis.Instruction]:
    instructions = (each for each in dis.get_instructions(code) if not isinstance(each.argval, CodeType))
    return (each for each in instructions if each.opname.startswith(_TELLING_INSTRUCTIONS))


def _in_scope(node: ast.AST, stops: tuple[type, ...] = _SCOPES) -> Iterator[ast.AST]:
    """The node and those inside it, but not what is inside nested functions and the other `stops`."""
    yield node
    for child in () if isinstance(node, stops) else ast.iter_child_nodes(node):
        yield from _in_scope(child, stops)


def _assigned(statements: list[ast.stmt]) -> set[str]:
    nodes = [each for statement in statements for each in _in_scope(statement)]
    loop_variables = {id(n) for each in nodes if isinstance(each, ast.comprehension) for n in ast.walk(each.target)}
    names: list[str | None] = []
    for each in nodes:
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load) and id(each) not in loop_variables:
            names.append(each.id)
        elif isinstance(each, ast.alias):
            names.append(each.asname or each.name.partition(".")[0])
        else:
            names.append(getattr(each, "rest" if isinstance(each, ast.MatchMapping) else "name", None))
    return {each for each in names if isinstance(each, str)}


def _leaves(statement: ast.stmt, jumps: tuple[type, ...] = (ast.Break, ast.Continue)) -> bool:
    """Whether it may leave its function or the loop around it."""
    returns = any(isinstance(each, (ast.Return, *_BOUND_TO_FRAME)) for each in _in_scope(statement))
    nodes = list(_in_scope(statement, (*_SCOPES, *_LOOPS)))
    after_loops = (own for each in nodes if isinstance(each, _LOOPS) for own in each.orelse)
    return returns or any(isinstance(each, jumps) for each in nodes) or any(_leaves(e, jumps) for e in after_loops)


def _is_bound_to_frame(node: ast.AST) -> bool:
    return any(isinstance(each, (ast.NamedExpr, *_BOUND_TO_FRAME)) for each in _in_scope(node))


def _yields(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in _in_scope(node))


def _is_logging(statement: ast.stmt) -> bool:
    called = statement.value.func if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call) else None
    return getattr(called, "id", None) == "print" or getattr(called, "attr", None) in _LOGGING_METHODS


def _lambda(body: ast.expr) -> Any:
    return _at(body, ast.Lambda(_no_arguments(), body))


def _hook(name: str, like: ast.AST, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    return _at(like, ast.Call(function, list(arguments), []))


def _at(like: Any, node: Any) -> Any:
    node.lineno = node.end_lineno = like.lineno
    node.col_offset = node.end_col_offset = like.col_offset
    return node


def _no_arguments() -> ast.arguments:
    """But for one that marks a function as ours."""
    return ast.arguments([], [], None, [ast.arg(PIECE)], [ast.Constant(None)], None, [])


class _Module(ast.NodeTransformer):
    """Finds the functions. Code outside them has already run."""

    def __init__(self, variables: frozenset[str] = frozenset()) -> None:
        #: Those that an enclosing function assigns.
        self.variables = variables

    def visit_FunctionDef(self, node: Any) -> Any:
        if any(isinstance(each, ast.Name) and each.id in ("locals", "eval", "exec") for each in ast.walk(node)):
            return node
        return _Function(node, self.variables).rewritten()

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef


class _Function(_Module):
    def __init__(self, node: Any, outer: frozenset[str]) -> None:
        self.node, body = node, [] if isinstance(node, ast.Lambda) else node.body
        nodes = [each for statement in body for each in _in_scope(statement)]
        self.globals = {name for each in nodes if isinstance(each, ast.Global) for name in each.names}
        self.nonlocals = {name for each in nodes if isinstance(each, ast.Nonlocal) for name in each.names}
        self.assigned = _assigned(body) - self.globals
        super().__init__(outer | self.assigned)

    def rewritten(self) -> Any:
        node = self.node
        if isinstance(node, ast.Lambda):
            node.body = self.visit(node.body)
            return node
        own = self.assigned - self.nonlocals - {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        made_local = [ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(0), None, 1) for name in sorted(own)]
        node.body = [*self._declared(self.nonlocals), *made_local, *self._block(node.body)]
        return node

    def _declared(self, nonlocals: set[str]) -> list[ast.stmt]:
        kinds = ((ast.Global, self.globals), (ast.Nonlocal, nonlocals))
        return [kind(sorted(names)) for kind, names in kinds if names]

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [new for each in statements for new in self._statement(each)]

    def _statement(self, node: Any) -> list[ast.stmt]:
        if isinstance(node, ast.AnnAssign):
            node = _at(node, ast.Assign([node.target], node.value) if node.value else ast.Pass())
        if isinstance(node, ast.Global | ast.Nonlocal):
            return [_at(node, ast.Pass())]
        if isinstance(node, _SCOPES):
            return [_Module(self.variables).visit(node)]
        stays, assigned = isinstance(node, _NEVER_BRANCH) or _leaves(node), _assigned([node])
        loaded: list[ast.stmt] = []
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            value = self.visit(_at(node, ast.Name(node.target.id, ast.Load())))
            loaded = [_at(node, ast.Assign([ast.Name(node.target.id, ast.Store())], value))]
        shown = node.exc if isinstance(node, ast.Raise) else node.value if _is_logging(node) else None
        if isinstance(shown, ast.Call) and not _is_bound_to_frame(shown):
            shown.args = [e if isinstance(e, ast.Starred) else _hook("message", e, _lambda(e)) for e in shown.args]
        self._rewrite_parts(node)
        return [*loaded, node] if stays else self._piece([*loaded, node], assigned)

    def _piece(self, body: list[ast.stmt], assigned: set[str]) -> list[ast.stmt]:
        definition = ast.FunctionDef(PIECE, _no_arguments(), [*self._declared(assigned - self.globals), *body], [])
        run = ast.Expr(_hook("statement", body[0], ast.Name(PIECE, ast.Load())))
        return [_at(body[0], definition), _at(body[0], run)]

    def _rewrite_parts(self, node: Any) -> None:
        """The body of a loop is one piece, in which `continue` becomes `return`."""
        is_piece = isinstance(node, _LOOPS) and not any(_leaves(each, (ast.Break,)) for each in node.body)
        is_piece, assigned = is_piece and any(map(_leaves, node.body)), _assigned(getattr(node, "body", []))
        for name, part in ast.iter_fields(node):
            if name in ("body", "orelse", "finalbody"):
                setattr(node, name, self._block(part))
            elif name in ("handlers", "cases"):
                for each in part:
                    self._rewrite_parts(each)
            elif name in ("test", "guard") and part:
                setattr(node, name, self._test(part))
            elif isinstance(part, list):
                setattr(node, name, [self.visit(each) if isinstance(each, ast.AST) else each for each in part])
            elif isinstance(part, ast.expr):
                setattr(node, name, self.visit(part))
        if is_piece:
            node.body = self._piece([_Returning().visit(each) for each in node.body], assigned)
        if isinstance(node, ast.Try) and node.handlers and not _yields(node):
            node.body = [_at(node, ast.With([ast.withitem(_hook("handling", node))], node.body))]

    def _test(self, node: ast.expr) -> Any:
        """Only its truth matters, and the branch that follows is merged anyway."""
        if isinstance(node, ast.BoolOp):
            node.values = list(map(self._test, node.values))
            return node
        return self.visit(node)

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Lambda) and [each.arg for each in node.args.kwonlyargs] == [PIECE]:
            node.body = self.visit(node.body)
            return node
        if isinstance(node, _SCOPES):
            return _Module(self.variables).visit(node)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if isinstance(node, ast.Name):
            return _hook("variable", node, node) if is_read and node.id in self.variables else node
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args:
            given = [*self.node.args.posonlyargs, *self.node.args.args][:1]
            node.args = [ast.Name(name, ast.Load()) for name in ("__class__", *(each.arg for each in given))]
        if isinstance(node, ast.FormattedValue):  # its format must stay a plain f-string
            node.value = self.visit(node.value)
            if node.format_spec:
                self.generic_visit(node.format_spec)
            return node
        stays = _is_bound_to_frame(node)
        if isinstance(node, ast.IfExp):
            node.test, node.body, node.orelse = self._test(node.test), self.visit(node.body), self.visit(node.orelse)
        else:
            self.generic_visit(node)
        if isinstance(node, ast.Dict | ast.DictComp):
            return _hook("dictionary", node, _as_pairs(node))
        if isinstance(node, (ast.List, *_NEW_OBJECTS)) and is_read:
            return _hook("display" if isinstance(node, ast.List) else "own", node, node)
        if isinstance(node, _MAY_BRANCH) and is_read and not stays:
            return _hook("value", node, _lambda(_with_hook_for_test(node)))
        return _with_hook_for_test(node)


def _as_pairs(node: ast.Dict | ast.DictComp) -> ast.expr:
    """Its keys must not be hashed yet, because they may be values of the row."""
    if isinstance(node, ast.DictComp):
        return _at(node, ast.ListComp(ast.Tuple([node.key, node.value], ast.Load()), node.generators))
    items: list[ast.expr] = [
        ast.Tuple([key, value], ast.Load()) if key else ast.Starred(_hook("items", node, value), ast.Load())
        for key, value in zip(node.keys, node.values, strict=True)
    ]
    return _at(node, ast.List(items, ast.Load()))


def _with_hook_for_test(node: Any) -> Any:
    name = _TESTS.get(type(node.ops[0])) if isinstance(node, ast.Compare) and len(node.ops) == 1 else None
    if name is None:
        return node
    call = _hook(name, node, node.left, node.comparators[0])
    return _at(node, ast.UnaryOp(ast.Not(), call)) if isinstance(node.ops[0], ast.IsNot | ast.NotIn) else call


_TESTS: dict[type, str] = {ast.Is: "is_", ast.IsNot: "is_", ast.In: "is_in", ast.NotIn: "is_in"}


class _Returning(ast.NodeTransformer):
    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Continue):
            return _at(node, ast.Return())
        if isinstance(node, _LOOPS):
            node.orelse = list(map(self.visit, node.orelse))
        return node if isinstance(node, (*_SCOPES, *_LOOPS)) else self.generic_visit(node)
