// SPDX-License-Identifier: MIT
//! Generates bindings to `scenicdv.h` and the verbs. They are looked up at run time, so a program
//! starts, and can say what is missing, on a host without the provider.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

const HEADER: &str = "../provider/scenicdv.h";
const VERBS: &str = "_ibv_query_gid_ex|ibv_((get|free)_device_list|get_device_name|\
    (open|close)_device|query_port|(de)?alloc_pd|(de)?reg_mr|(create|destroy)_(cq|qp|comp_channel)|\
    (modify|query)_qp|(get|ack)_async_event|get_cq_event|ack_cq_events|wc_status_str)";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={HEADER}");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let status = Command::new("bindgen")
        .arg(HEADER)
        .args(["--allowlist-function", &format!("scenicdv_.*|{VERBS}")])
        .args(["--allowlist-type", "ibv_.*"])
        .args(["--dynamic-loading", "Functions"])
        .args(["--no-prepend-enum-name", "--no-doc-comments"])
        .args(["--with-derive-default", "--no-derive-debug"])
        .args(["--rust-target", env!("CARGO_PKG_RUST_VERSION")])
        .arg("--output")
        .arg(out.join("bindings.rs"))
        .status()
        .map_err(|error| format!("cannot run bindgen: {error}"))?;
    status
        .success()
        .then_some(())
        .ok_or("bindgen failed".into())
}
