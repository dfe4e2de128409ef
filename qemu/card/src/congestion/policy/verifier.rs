// SPDX-License-Identifier: MIT

//! Proves that a policy ends, stays within its memory, and learns no address of the model's.
//!
//! No path may lead back to itself, so a run takes each instruction once at most, and one pass can
//! meet every path into an instruction before that instruction.

use rbpf::ebpf::{self, Insn};
use scenic_abi::command::policy::PolicyContext;
use scenic_abi::command::policy::PolicyRefusal::{self, *};

const REGISTERS: usize = 11;
const FRAME_POINTER: usize = 10;
const SLOT: i64 = 8;
const STACK: i64 = ebpf::STACK_SIZE as i64;
const CONTEXT: i64 = size_of::<PolicyContext>() as i64;
const SIZE_MASK: u8 = 0x18;
const MODE_MASK: u8 = 0xe0;

/// The least and the greatest that a small number may be.
type Bounds = (i32, i32);

#[derive(Clone, Copy, PartialEq)]
enum Region {
    Context,
    /// Its offsets count from its end.
    Stack,
}

/// What a register or a slot of the stack holds, on every path.
#[derive(Clone, Copy, PartialEq)]
enum Value {
    Number(Option<Bounds>),
    Pointer(Region, Bounds),
    /// A pointer on some paths, or part of one.
    Unusable,
}

use Value::*;

const ANY: Value = Number(None);

fn add((low, high): Bounds, (more_low, more_high): Bounds) -> Option<Bounds> {
    low.checked_add(more_low).zip(high.checked_add(more_high))
}

impl Value {
    fn constant(value: i32) -> Self {
        Number(Some((value, value)))
    }

    fn join(self, other: Self) -> Self {
        let hull = |a: Bounds, b: Bounds| (a.0.min(b.0), a.1.max(b.1));
        match (self, other) {
            (Number(a), Number(b)) => Number(a.zip(b).map(|(a, b)| hull(a, b))),
            (Pointer(region, a), Pointer(same, b)) if region == same => Pointer(region, hull(a, b)),
            _ => Unusable,
        }
    }

    fn number(self) -> Result<(), PolicyRefusal> {
        require(matches!(self, Number(_)), BadAccess)
    }
}

fn require(condition: bool, refusal: PolicyRefusal) -> Result<(), PolicyRefusal> {
    condition.then_some(()).ok_or(refusal)
}

#[derive(Clone)]
struct State {
    registers: [Value; REGISTERS],
    slots: [Value; (STACK / SLOT) as usize],
}

impl State {
    /// The interpreter clears the stack and the other registers.
    fn at_entry() -> Self {
        let mut registers = [ANY; REGISTERS];
        registers[1] = Pointer(Region::Context, (0, 0));
        registers[FRAME_POINTER] = Pointer(Region::Stack, (0, 0));
        let slots = [ANY; (STACK / SLOT) as usize];
        Self { registers, slots }
    }

    fn merge_into(&self, target: &mut Option<Box<Self>>) {
        let known = target.get_or_insert_with(|| Box::new(self.clone()));
        let values = known.registers.iter_mut().chain(&mut known.slots);
        for (known, &new) in values.zip(self.registers.iter().chain(&self.slots)) {
            *known = known.join(new);
        }
    }

    fn set(&mut self, register: u8, value: Value) -> Result<(), PolicyRefusal> {
        require(usize::from(register) != FRAME_POINTER, BadInstruction)?;
        self.registers[usize::from(register)] = value;
        Ok(())
    }

    /// The slots that an access through `base` may touch, and whether it is exactly one of them.
    fn accessed_slots(
        &mut self,
        insn: &Insn,
        base: Value,
    ) -> Result<(&mut [Value], bool), PolicyRefusal> {
        require(insn.opc & MODE_MASK == ebpf::BPF_MEM, BadInstruction)?;
        let Pointer(region, (low, high)) = base else {
            return Err(BadAccess);
        };
        let size = match insn.opc & SIZE_MASK {
            ebpf::BPF_B => 1,
            ebpf::BPF_H => 2,
            ebpf::BPF_W => 4,
            _ => SLOT,
        };
        let (origin, limit) = match region {
            Region::Context => (0, CONTEXT),
            Region::Stack => (STACK, STACK),
        };
        let at = |offset: i32| origin + i64::from(offset) + i64::from(insn.off);
        let (start, end) = (at(low), at(high) + size);
        require(0 <= start && end <= limit, BadAccess)?;
        if region == Region::Context {
            return Ok((&mut [], false));
        }
        let slots = &mut self.slots[(start / SLOT) as usize..=((end - 1) / SLOT) as usize];
        Ok((slots, low == high && size == SLOT && start % SLOT == 0))
    }

    fn load(&mut self, insn: &Insn, base: Value) -> Result<Value, PolicyRefusal> {
        match self.accessed_slots(insn, base)? {
            (slots, true) => Ok(slots[0]),
            (slots, false) => slots
                .iter()
                .try_for_each(|slot| slot.number())
                .map(|()| ANY),
        }
    }

    fn store(&mut self, insn: &Insn, base: Value, value: Value) -> Result<(), PolicyRefusal> {
        match self.accessed_slots(insn, base)? {
            (slots, true) => slots[0] = value,
            (slots, false) => {
                value.number()?;
                slots.iter_mut().for_each(|slot| *slot = slot.join(ANY));
            }
        }
        Ok(())
    }
}

/// The result of 64-bit arithmetic. A pointer can only be copied, or have a known number added.
fn compute(insn: &Insn, left: Value, right: Value) -> Result<Value, PolicyRefusal> {
    let operation = insn.opc & ebpf::BPF_ALU_OP_MASK;
    // An offset marks the signed forms of later instruction sets.
    require(insn.off == 0 && operation <= ebpf::BPF_ARSH, BadInstruction)?;
    require(insn.opc != ebpf::NEG64 | ebpf::BPF_X, BadInstruction)?;
    match (operation, left, right) {
        (ebpf::BPF_MOV, _, value) => Ok(value),
        (ebpf::BPF_ADD, Pointer(region, at), Number(Some(more)))
        | (ebpf::BPF_ADD, Number(Some(more)), Pointer(region, at)) => {
            add(at, more).map(|at| Pointer(region, at)).ok_or(BadAccess)
        }
        (ebpf::BPF_ADD, Number(Some(one)), Number(Some(other))) => Ok(Number(add(one, other))),
        _ => left.number().and(right.number()).map(|()| ANY),
    }
}

/// Applies an instruction to `state`.
fn step(insn: &Insn, state: &mut State) -> Result<(), PolicyRefusal> {
    let register = |number: u8| state.registers.get(usize::from(number)).copied();
    let (destination, source) = register(insn.dst)
        .zip(register(insn.src))
        .ok_or(BadInstruction)?;
    let operand = match insn.opc & ebpf::BPF_X {
        0 => Value::constant(insn.imm),
        _ => source,
    };
    match (insn.opc, insn.opc & ebpf::BPF_CLS_MASK) {
        (ebpf::EXIT, _) => state.registers[0].number(),
        (ebpf::JA, _) => Ok(()),
        (_, ebpf::BPF_JMP) => destination.number().and(operand.number()),
        (ebpf::LD_DW_IMM, _) => state.set(insn.dst, ANY),
        (ebpf::LE | ebpf::BE, _) => {
            require(matches!(insn.imm, 16 | 32 | 64), BadInstruction)?;
            destination.number().and(state.set(insn.dst, ANY))
        }
        (_, ebpf::BPF_ALU64) => state.set(insn.dst, compute(insn, destination, operand)?),
        (_, ebpf::BPF_LDX) => state
            .load(insn, source)
            .and_then(|value| state.set(insn.dst, value)),
        (_, ebpf::BPF_ST) => state.store(insn, destination, ANY),
        (_, ebpf::BPF_STX) => state.store(insn, destination, source),
        _ => Err(BadInstruction),
    }
}

/// The instructions that can follow the one at `at`.
fn successors(program: &[Insn], at: usize) -> Result<Vec<usize>, PolicyRefusal> {
    let insn = &program[at];
    let distances = match (insn.opc, insn.opc & ebpf::BPF_CLS_MASK) {
        (ebpf::EXIT, _) => vec![],
        (ebpf::JA, _) => vec![insn.off],
        (ebpf::LD_DW_IMM, _) => {
            let has_half = program.get(at + 1).is_some_and(|half| half.opc == 0);
            require(has_half && insn.src == 0, BadInstruction).map(|()| vec![1])?
        }
        (_, ebpf::BPF_JMP) => match insn.opc & ebpf::BPF_ALU_OP_MASK {
            ebpf::BPF_CALL => return Err(Call),
            ebpf::BPF_JA | ebpf::BPF_EXIT => return Err(BadInstruction),
            operation => {
                require(operation <= ebpf::BPF_JSLE, BadInstruction).map(|()| vec![0, insn.off])?
            }
        },
        (_, ebpf::BPF_JMP32) => return Err(BadInstruction),
        _ => vec![0],
    };
    let target = |distance: i16| {
        let target = (at + 1).checked_add_signed(distance.into());
        target
            .filter(|&target| target < program.len())
            .ok_or(BadJump)
    };
    distances.into_iter().map(target).collect()
}

/// Gives the first refusal, and its instruction. `program` is not empty.
pub fn verify(program: &[Insn]) -> Result<(), (PolicyRefusal, usize)> {
    let is_half = |at: usize| at > 0 && program[at - 1].opc == ebpf::LD_DW_IMM;
    let edges = (0..program.len()).map(|at| match is_half(at) {
        true => Ok(vec![]),
        false => successors(program, at).map_err(|refusal| (refusal, at)),
    });
    let edges = edges.collect::<Result<Vec<_>, _>>()?;
    let mut ways_in = vec![0; program.len()];
    edges.iter().flatten().for_each(|&next| ways_in[next] += 1);
    if let Some(at) = (1..program.len()).find(|&at| ways_in[at] == 0 && !is_half(at)) {
        return Err((NoProgram, at));
    }

    let mut states = vec![None; program.len()];
    let mut ready = Vec::from_iter((ways_in[0] == 0).then(|| (0, Box::new(State::at_entry()))));
    while let Some((at, mut state)) = ready.pop() {
        step(&program[at], &mut state).map_err(|refusal| (refusal, at))?;
        for &next in &edges[at] {
            state.merge_into(&mut states[next]);
            ways_in[next] -= 1;
            ready.extend(
                states[next]
                    .take_if(|_| ways_in[next] == 0)
                    .map(|state| (next, state)),
            );
        }
    }
    // What is left lies on a loop, or behind one.
    let closes_loop = |&at: &usize| ways_in[at] != 0 && edges[at].iter().any(|&next| next <= at);
    (0..program.len())
        .find(closes_loop)
        .map_or(Ok(()), |at| Err((Loop, at)))
}
