// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the driver, the provider and the card agree on.
