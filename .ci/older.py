"""Copies the checkout for Python 3.14, which lacks `lazy import`: each use of such a name imports it."""

import ast
import shutil

AT_START = "import sys; sys.set_lazy_imports = lambda mode: None"
"""A line for a .pth file."""


class _ImportAtUse(ast.NodeTransformer):
    def __init__(self):
        self._imports = {}

    def visit_Import(self, node):
        if not node.is_lazy:
            return node
        for alias in node.names:
            self._imports[alias.asname or alias.name] = (
                f"__import__({node.module!r}, fromlist=[{alias.name!r}]).{alias.name}"
                if isinstance(node, ast.ImportFrom)
                else f"__import__({alias.name!r})"
            )
        return None

    visit_ImportFrom = visit_Import

    def visit_arg(self, node):
        assert node.arg not in self._imports, f"{node.arg} hides a lazy import"
        return self.generic_visit(node)

    def visit_Name(self, node):
        if node.id not in self._imports:
            return node
        assert isinstance(node.ctx, ast.Load), f"{node.id} hides a lazy import"
        return ast.parse(self._imports[node.id], mode="eval").body


def copy_for_older_python(checkout, target):
    shutil.copytree(checkout, target, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for path in target.glob("dshwatch/**/*.py"):
        if "\nlazy " in (source := path.read_text("utf-8")):
            source = ast.unparse(_ImportAtUse().visit(ast.parse(source)))
            ast.parse(source, path)  # fails for a lazy name in a `case` pattern
            path.write_text(source, "utf-8")
