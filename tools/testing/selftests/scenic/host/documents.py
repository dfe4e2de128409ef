#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Parses the manual, and fails on bad markup or a link to a page that does not exist."""

import io
import sys
from pathlib import Path
from typing import ClassVar

from docutils import core, nodes
from docutils.parsers.rst import Directive, directives, roles
from docutils.parsers.rst.directives import body


def check_page(document, name):
    if not (Path(document["source"]).parent / f"{name}.rst").exists():
        document.reporter.error(f"there is no page '{name}'")


def doc_role(_name, source, text, _line, inliner, *_):
    check_page(inliner.document, text.split("<")[-1].rstrip(">"))
    return [nodes.inline(source, text)], []


class Contents(Directive):
    has_content = True
    option_spec: ClassVar = {"maxdepth": int, "caption": str}

    def run(self):
        for name in filter(None, self.content):
            check_page(self.state.document, name)
        return []


roles.register_local_role("doc", doc_role)
roles.register_generic_role("term", nodes.inline)
directives.register_directive("toctree", Contents)
directives.register_directive("glossary", body.Compound)
complaints = io.StringIO()
for page in sorted(Path("Documentation").rglob("*.rst")):
    settings = {"warning_stream": complaints}
    core.publish_doctree(page.read_text(), source_path=str(page), settings_overrides=settings)
sys.exit(complaints.getvalue() or 0)
