# SPDX-License-Identifier: MIT
"""Builds the rustdoc of kext, type-checks its examples, or runs its compile-fail tests.

Each takes the compiler's options from the command with which Kbuild last built kext.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SOURCES = Path("rust")
COMPILE_FAIL = Path("tools/testing/selftests/scenic/kext/compile_fail")
DOC_OUTPUT = Path("build/kext-doc")

DOC_LINE = re.compile(r"\s*//[/!] ?(?P<text>.*)")
HIDDEN = re.compile(r"^\s*#( |$)")
FENCE = "```"
MARK = "//~"
# What `module!` would define.
CRATE_ROOT = """
const __LOG_PREFIX: &[u8] = b"kext\\0";
struct LocalModule;
impl kernel::ModuleMetadata for LocalModule {
    const NAME: &'static kernel::str::CStr = c"kext";
    const THIS_MODULE: kernel::ThisModule =
        unsafe { kernel::ThisModule::from_ptr(core::ptr::null_mut()) };
}
"""
# Nothing calls the code that is checked here.
UNUSED = ["-Adead_code", "-Aunreachable_pub", "-Amissing_docs"]


@dataclass(frozen=True)
class Compiler:
    """How Kbuild compiled kext, less what names its input and its outputs."""

    build: Path
    environment: list[str]
    options: list[str]

    @classmethod
    def of(cls, build: Path) -> "Compiler":
        saved = (build / "rust/.lib.o.cmd").read_text().partition(":= ")[2]
        words = iter(shlex.split(saved.splitlines()[0].partition(";")[0]))
        environment, options = ["RUSTC_BOOTSTRAP=1"], []
        while "=" in (word := next(words)):
            environment.append(word)
        for word in words:
            if word in ("--out-dir", "--crate-name"):
                next(words)
            elif not word.startswith(("--emit=", "--remap-path-")) and not word.endswith(".rs"):
                options.append(word)
        return cls(build, environment, options)

    def run(self, program: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        command = ["env", *self.environment, program, *self.options, *arguments]
        return subprocess.run(command, cwd=self.build, stderr=subprocess.PIPE, text=True)

    def check(self, modules: dict[Path, str], *options: str) -> subprocess.CompletedProcess[str]:
        """Type-checks a crate that uses kext. Errors name each module by its key."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            root = [CRATE_ROOT]
            for index, (path, text) in enumerate(modules.items()):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text)
                root.append(f'#[path = "{path}"] mod module_{index};')
            (folder / "root.rs").write_text("\n".join(root))
            return self.run(
                "rustc",
                *("--extern", "kext", "--emit=metadata", "--out-dir", folder),
                f"--remap-path-prefix={folder}=",
                *UNUSED,
                *options,
                folder / "root.rs",
            )


def succeed(result: subprocess.CompletedProcess[str]) -> None:
    if result.returncode != 0:
        sys.exit(result.stderr)


def doc(compiler: Compiler) -> None:
    succeed(
        compiler.run(
            "rustdoc",
            *("--crate-name", "kext", "-Dwarnings", "--document-private-items"),
            *("--output", DOC_OUTPUT.resolve()),
            (SOURCES / "lib.rs").resolve(),
        )
    )
    print(f"wrote {DOC_OUTPUT}/kext/index.html")


def extract_examples(path: Path) -> tuple[str, int]:
    """Returns a function for each example, on the lines that it has in `path`, and their count."""
    source = path.read_text().splitlines()
    lines = ["#[allow(unused_imports)] use kernel::prelude::*;"] + [""] * len(source)
    start, is_rust, count = None, False, 0
    for index, line in enumerate(source):
        if not (match := DOC_LINE.fullmatch(line)):
            if start is not None:
                sys.exit(f"{path}:{start + 1}: the code block does not end")
        elif not (text := match["text"]).lstrip().startswith(FENCE):
            if start is not None and is_rust:
                lines[index] = HIDDEN.sub("", text)
        elif start is None:
            kind = text.strip().removeprefix(FENCE)
            if kind not in ("", "no_run", "text"):
                sys.exit(f"{path}:{index + 1}: a code block is plain, `no_run` or `text`")
            start, is_rust = index, kind != "text"
        else:
            if is_rust:
                result = "-> Result" if lines[index - 1].startswith("Ok::<") else ""
                lines[start], lines[index] = f"fn line_{start + 1}() {result} {{", "}"
                count += 1
            start = None
    return "\n".join(lines), count


def examples(compiler: Compiler) -> None:
    found = {path: extract_examples(path) for path in sorted(SOURCES.rglob("*.rs"))}
    modules = {path: text for path, (text, count) in found.items() if count}
    if not modules:
        sys.exit(f"there is no example in {SOURCES}")
    succeed(compiler.check(modules, "-Dwarnings"))
    print(f"{sum(count for _, count in found.values())} examples compile")


@dataclass(frozen=True)
class Misuse:
    """Consecutive marked lines, of which the last names the error that they must cause."""

    path: Path
    lines: range
    expected: str

    def explains(self, error: dict[str, Any]) -> bool:
        code = f"{error['code']['code']}: " if error["code"] else ""
        return self.expected in code + error["message"] and any(
            span["is_primary"]
            and span["file_name"] == str(self.path)
            and span["line_start"] in self.lines
            for span in error["spans"]
        )


def find_misuses(path: Path) -> Iterator[Misuse]:
    first = None
    for number, line in enumerate(path.read_text().splitlines(), 1):
        _, mark, expected = line.partition(MARK)
        if not mark and first:
            sys.exit(f"{path}:{first}: the marked lines name no error")
        if mark:
            first = first or number
            if expected.strip():
                yield Misuse(path, range(first, number + 1), expected.strip())
                first = None


def keep_only(path: Path, misuses: list[Misuse]) -> str:
    """The text of `path`, with the marked lines of all other misuses blank."""
    kept = {number for misuse in misuses if misuse.path == path for number in misuse.lines}
    lines = enumerate(path.read_text().splitlines(), 1)
    return "\n".join(line if MARK not in line or number in kept else "" for number, line in lines)


def compile_fail(compiler: Compiler) -> None:
    paths = sorted(COMPILE_FAIL.glob("*.rs"))
    misuses = [misuse for path in paths for misuse in find_misuses(path)]
    if not misuses:
        sys.exit(f"there is no marked line in {COMPILE_FAIL}")

    def check(kept: list[Misuse], *options: str) -> subprocess.CompletedProcess[str]:
        modules = {path: keep_only(path, kept) for path in paths}
        return compiler.check(modules, "-Aunused", *options)

    succeed(check([]))
    # An error in one pass of the compiler hides those of later passes, so the rest is tried again.
    pending = misuses
    while pending:
        output = check(pending, "--error-format=json").stderr
        messages = [json.loads(line) for line in output.splitlines()]
        errors = [message for message in messages if message["level"] == "error"]
        left = [misuse for misuse in pending if not any(map(misuse.explains, errors))]
        if left == pending:
            report = [error["rendered"] for error in errors]
            report += [f"{m.path}:{m.lines.start}: no error with '{m.expected}'" for m in left]
            sys.exit("\n".join(report))
        pending = left
    print(f"{len(misuses)} misuses fail to compile")


def main() -> None:
    checks = {"doc": doc, "examples": examples, "compile-fail": compile_fail}
    parser = argparse.ArgumentParser(prog="kext_check", description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which Kbuild has built kext")
    parser.add_argument("check", nargs="+", choices=checks)
    options = parser.parse_args()
    for name in options.check:
        checks[name](Compiler.of(options.build))


if __name__ == "__main__":
    main()
