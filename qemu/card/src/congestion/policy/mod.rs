// SPDX-License-Identifier: MIT

//! The programmable engine (§12.5): eBPF from an ELF object, which `rbpf` interprets.

mod verifier;

use elf::abi::{EM_BPF, SHF_EXECINSTR, SHT_REL, SHT_RELA};
use elf::endian::LittleEndian;
use elf::ElfBytes;
use rbpf::ebpf::{self, Insn};
use rbpf::EbpfVmRaw;
use scenic_abi::command::policy::{PolicyContext, PolicyRefusal, MAX_POLICY_INSTRUCTIONS};
use zerocopy::IntoBytes;

/// A refusal, and the instruction at fault.
pub type VerifierError = (PolicyRefusal, Option<usize>);

/// Code that has passed the verifier.
pub struct Policy(Vec<u8>);

impl Policy {
    pub fn new(file: &[u8]) -> Result<Self, VerifierError> {
        let code = code_of(file).map_err(|refusal| (refusal, None))?;
        let program = ebpf::to_insn_vec(code);
        verifier::verify(&program).map_err(|(refusal, at)| (refusal, Some(at)))?;
        // The interpreter's negation overflows on the least number, and its multiplication wraps.
        let harden = |insn: Insn| match insn.opc {
            ebpf::NEG64 => Insn {
                opc: ebpf::MUL64_IMM,
                imm: -1,
                ..insn
            },
            _ => insn,
        };
        Ok(Self(
            program
                .into_iter()
                .flat_map(|insn| harden(insn).to_array())
                .collect(),
        ))
    }

    /// Gives the rate that it returns. The verifier leaves the interpreter nothing to refuse.
    pub fn run(&self, context: &mut PolicyContext) -> Option<u32> {
        let mut machine = EbpfVmRaw::new(None).ok()?;
        machine.set_verifier(|_| Ok(())).ok()?;
        machine.set_program(&self.0).ok()?;
        Some(machine.execute_program(context.as_mut_bytes()).ok()? as u32)
    }
}

/// The whole instructions of an object's one section with code.
fn code_of(file: &[u8]) -> Result<&[u8], PolicyRefusal> {
    use PolicyRefusal::*;
    let object = ElfBytes::<LittleEndian>::minimal_parse(file).map_err(|_| NotElf)?;
    let sections = object
        .section_headers()
        .filter(|_| object.ehdr.e_machine == EM_BPF);
    let sections = sections.ok_or(NotElf)?;
    let mut programs = sections.iter().enumerate().filter(|(_, section)| {
        section.sh_flags & u64::from(SHF_EXECINSTR) != 0 && section.sh_size != 0
    });
    let (Some((number, program)), None) = (programs.next(), programs.next()) else {
        return Err(NoProgram);
    };
    if sections.iter().any(|section| {
        matches!(section.sh_type, SHT_REL | SHT_RELA) && section.sh_info as usize == number
    }) {
        return Err(Relocation);
    }
    match object.section_data(&program) {
        Ok((code, None)) if code.len() > MAX_POLICY_INSTRUCTIONS * ebpf::INSN_SIZE => Err(TooLong),
        Ok((code, None)) if !code.is_empty() && code.len() % ebpf::INSN_SIZE == 0 => Ok(code),
        _ => Err(NotElf),
    }
}
