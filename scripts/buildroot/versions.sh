# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# Every version that the build depends on. Compilers, QEMU and rdma-core follow from the suite.
DEBIAN_STABLE=trixie
# The series of Linux that rust/series.rs knows, newest first.
SUPPORTED_SERIES=(7.3 7.2)
RUFF_VERSION=0.17.8
YOSYS_VERSION=0.69
CARGO_FUZZ_VERSION=0.12.0
COCOTB_PACKAGES=(
	cocotb==2.1.0 cocotb-bus==0.3.0 cocotbext-axi==0.1.28 cocotbext-eth==0.1.28
	cocotbext-pcie==0.2.16
)

# series_of RELEASE: prints the series of a kernel release, and fails if that is not supported.
series_of() {
	[[ $1 =~ ^[0-9]+\.[0-9]+ && " ${SUPPORTED_SERIES[*]} " == *" ${BASH_REMATCH[0]} "* ]] &&
		echo "${BASH_REMATCH[0]}"
}

# Prints them for a message, as in "7.3 or 7.2".
supported_series() {
	local list=${SUPPORTED_SERIES[*]}

	echo "${list// / or }"
}
