// SPDX-License-Identifier: MIT
//! Generates bindings to the provider interface of libibverbs.
//!
//! rdma-core does not install the headers of that interface, so `RDMA_CORE_SRC` must name the
//! source tree of the installed version.

use std::error::Error;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// The versions of the private ABI that changed something which we use (`src/sys.rs`).
const ABI_CHANGES: [u32; 4] = [57, 59, 64, 65];

fn main() -> Result {
    println!("cargo::rerun-if-env-changed=RDMA_CORE_SRC");
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-lib=ibverbs");
    // The headers declare more than the library exports, and a provider fails to load in silence.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,defs");
    // Programs that use scenicdv.h link with the provider under this name.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libscenic.so.1");
    // The example stands in for some of libibverbs' functions.
    println!("cargo::rustc-link-arg-examples=-Wl,--export-dynamic");

    let source = env::var_os("RDMA_CORE_SRC")
        .map(PathBuf::from)
        .ok_or("set RDMA_CORE_SRC to the source tree of the installed rdma-core")?
        .canonicalize()?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let include = out.join("include");

    lay_out_headers(&source, &include)?;
    generate_bindings(&source, &include, &out.join("bindings.rs"))
}

/// The version of the private ABI, which is part of the name of the registration function.
fn private_abi_version(source: &Path) -> Result<u32> {
    let cmake = fs::read_to_string(source.join("CMakeLists.txt"))?;
    let version = cmake
        .lines()
        .find_map(|line| line.strip_prefix("set(IBVERBS_PABI_VERSION "))
        .ok_or("rdma-core's CMakeLists.txt does not set IBVERBS_PABI_VERSION")?;
    Ok(version.trim_matches(['"', ')']).parse()?)
}

/// Makes the part of rdma-core's build-time include directory that `driver.h` needs.
fn lay_out_headers(source: &Path, include: &Path) -> Result {
    if include.exists() {
        fs::remove_dir_all(include)?;
    }
    fs::create_dir_all(include.join("kernel-abi"))?;
    symlink(source.join("libibverbs"), include.join("infiniband"))?;
    symlink(source.join("kernel-headers/rdma"), include.join("rdma"))?;

    let version = private_abi_version(source)?;
    println!("cargo::rustc-env=IBVERBS_PABI_VERSION={version}");
    for changed in ABI_CHANGES {
        println!("cargo::rustc-check-cfg=cfg(since_abi_{changed})");
        if version >= changed {
            println!("cargo::rustc-cfg=since_abi_{changed}");
        }
    }
    fs::write(
        include.join("config.h"),
        format!("#define HAVE_TYPEOF 1\n#define HAVE_ISBLANK 1\n#define IBVERBS_PABI_VERSION {version}\n"),
    )?;
    run(Command::new("python3")
        .arg(source.join("buildlib/make_abi_structs.py"))
        .arg(include.join("rdma/ib_user_verbs.h"))
        .arg(include.join("kernel-abi/ib_user_verbs.h")))
}

fn generate_bindings(source: &Path, include: &Path, output: &Path) -> Result {
    run(Command::new("bindgen")
        .arg(include.join("infiniband/driver.h"))
        .args(["--allowlist-function", "ibv_cmd_.*"])
        .args([
            "--allowlist-function",
            "_?verbs_(init_and_alloc_context|uninit_context|set_ops)",
        ])
        .args(["--allowlist-type", "ibv_.*|verbs_.*|rdma_driver_id"])
        .args(["--allowlist-var", "IBV_.*|VERBS_MATCH_.*"])
        .args(["--no-prepend-enum-name", "--no-doc-comments"])
        .args(["--with-derive-default", "--no-derive-debug"])
        .args(["--rust-target", env!("CARGO_PKG_RUST_VERSION")])
        .arg("--output")
        .arg(output)
        .arg("--")
        .arg("-I")
        .arg(include)
        .arg("-I")
        .arg(source))
}

fn run(command: &mut Command) -> Result {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{command:?} failed: {status}").into()),
        Err(error) => Err(format!("cannot run {command:?}: {error}").into()),
    }
}
