# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# Every version that the build depends on. Compilers, QEMU and rdma-core follow from the suite.
DEBIAN_SUITE=trixie
KERNEL_SERIES=7.3
KERNEL_CC=x86_64-linux-gnu-gcc-14
RUFF_VERSION=0.17.8
CARGO_FUZZ_VERSION=0.12.0
