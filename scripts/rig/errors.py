# SPDX-License-Identifier: MIT
"""The failure of a rig, as opposed to that of the command that it runs."""

# As `env` and `timeout` report a failure of their own.
RIG_FAILED = 125


class RigError(Exception):
    """Its text is a sentence for the user."""


class OutOfMemory(RigError):
    """A guest had too little memory. The logs have nothing to add."""
