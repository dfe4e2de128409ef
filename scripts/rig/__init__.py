# SPDX-License-Identifier: MIT
"""What `scripts/vm` runs in the build root: guests, the model and the wire between them."""
