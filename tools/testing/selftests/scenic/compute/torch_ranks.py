# SPDX-License-Identifier: MIT
"""The backend "scenic" on four ranks, as judged by Gloo. Rank 0 reports in KTAP.

Importing PyTorch takes minutes under emulation, so all cases share one set of processes.
"""

import gc
import os
import sys
import traceback
import weakref
from datetime import timedelta
from functools import partial
from pathlib import Path

import scenic.torch
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from parties import control, raises
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Shard
from torch.nn.parallel import DistributedDataParallel
from torch_operations import everything_else, reductions, values

sys.path.insert(0, str(Path(__file__).resolve().parents[4] / "examples/python"))
from train import train

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
SHARDINGS = ["none", "zero", "fsdp"]
# With two ranks in each guest, ranks 0 and 1 meet within a card, and larger groups on the wire.
GROUP_SIZES = range(1, SIZE + 1)


def first_ranks(size):
    """A new group of the first ranks, or None on the others."""
    group = dist.new_group(list(range(size)))
    return group if size > RANK else None


def small_model(**options):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(40, 40) for _ in range(3)]
    return DistributedDataParallel(torch.nn.Sequential(*layers), **options)


def gradients(model, steps=1):
    for step in range(steps):
        model.zero_grad()
        model(values(RANK + SIZE * step, (4, 40), torch.float32)).square().sum().backward()
    return torch.cat([it.grad.view(-1) for it in model.parameters()])


def uneven_inputs():
    model = small_model(find_unused_parameters=True)
    with model.join(divide_by_initial_world_size=False):
        gradients(model, 1 + RANK)
    return gradients(model)


def ask_gloo():
    dist.init_process_group("gloo")
    answers = {sharding: train(sharding) for sharding in SHARDINGS}
    answers |= {"gradients": gradients(small_model()), "uneven": uneven_inputs()}
    for size in GROUP_SIZES:
        if group := first_ranks(size):
            answers[size] = reductions(group) | everything_else(group)
    dist.barrier()
    dist.destroy_process_group()
    return answers


def compare(found, expected, name):
    if not isinstance(found, torch.Tensor):
        assert found == expected, f"{name}: {found} is not {expected}"
        return
    # Each of a few additions may round another way, on values that are seldom beyond 4.
    is_exact = not (found.is_floating_point() or found.is_complex())
    error = 0 if is_exact else SIZE * torch.finfo(found.dtype).eps
    torch.testing.assert_close(
        found, expected, rtol=error, atol=4 * error, msg=lambda it: f"{name}: {it}"
    )


def check_same_bits(tensor, group=None):
    own = tensor.reshape(-1).view(torch.uint8)
    rows = own.new_empty(dist.get_world_size(group), len(own))
    dist.all_gather_into_tensor(rows, own, group)
    assert (rows == own).all()


def operations_equal_gloos(size):
    if group := first_ranks(size):
        reduced = reductions(group)
        results = reduced | everything_else(group)
        assert results.keys() == GLOO[size].keys()
        for name, result in results.items():
            compare(result, GLOO[size][name], name)
        check_same_bits(torch.cat([it.view(torch.uint8) for it in reduced.values()]), group)
        dist.destroy_process_group(group)


def operations_equal_gloos_under_loss():
    before = control("faults") if RANK == 0 else None
    if RANK == 0:
        control("loss", "0.01")
    try:
        operations_equal_gloos(SIZE)
    finally:
        if RANK == 0:
            control("loss", "0")
    assert RANK != 0 or control("faults") != before


def the_card_trains_to_gloos_loss(sharding):
    group = scenic.torch.group_of()
    before, received = group.counters(), group.scu_received_bytes()
    loss = train(sharding)
    after = group.counters()
    by_card = after.reduced_by_card - before.reduced_by_card
    by_scu = group.scu_received_bytes() - received
    if RANK == 0:
        print(f"# loss {loss:.6f}, with Gloo {GLOO[sharding]:.6f}; the SCU took {by_scu} bytes")
    assert abs(loss - GLOO[sharding]) < 1e-4 * loss
    # In each of ten steps, three ranks' terms for a quarter of 100,501 parameters.
    assert by_scu >= by_card > 10 * 3 * 100_000 and after.reduced_by_host == before.reduced_by_host


def ranks_with_uneven_inputs_join():
    torch.testing.assert_close(uneven_inputs(), GLOO["uneven"])


def compressed_gradients_are_close_and_half_as_long():
    model, group = small_model(), scenic.torch.group_of()
    model.register_comm_hook(None, scenic.torch.compress_hook)
    options = scenic.torch.Options(compress=True)
    compressing = dist.new_group(pg_options=options)
    for each, counted in [
        (model, group),
        (small_model(process_group=compressing), scenic.torch.group_of(compressing)),
    ]:
        before = counted.counters().sent
        found = gradients(each)
        assert counted.counters().sent - before == found.nbytes * (SIZE - 1) // SIZE
        assert not torch.equal(found, GLOO["gradients"])
        assert (found - GLOO["gradients"]).norm() < 2**-7 * found.norm()
        check_same_bits(found)


def a_hook_may_wait_within_a_callback():
    model = small_model()
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=1)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    check_same_bits(gradients(model, 3))


def a_device_mesh_redistributes_a_tensor():
    mesh, whole = init_device_mesh("cpu", (2, 2)), values(0, (6, 10))
    terms = DTensor.from_local(whole, mesh, [Partial(), Partial()])
    shards = terms.redistribute(mesh, [Shard(0), Shard(1)])
    assert torch.equal(shards.full_tensor(), SIZE * whole)


def work_runs_in_the_background():
    tensor, token = torch.ones(5), torch.zeros(1)
    if RANK != 0:
        dist.recv(token, 0)
    work = dist.all_reduce(tensor, async_op=True)
    future = work.get_future()
    if RANK == 0:
        assert not work.is_completed() and not future.done()
        with raises(dist.DistBackendError, "timed out waiting for all_reduce"):
            work.wait(timedelta(milliseconds=1))
        for rank in range(1, SIZE):
            dist.send(token, rank)
    assert future.wait()[0] is tensor and tensor.tolist() == [SIZE] * 5 and work.is_success()


def work_that_only_pytorch_holds_can_be_awaited_and_is_freed():
    late = [functional.all_reduce(torch.ones(2) * it, "sum", dist.group.WORLD) for it in range(9)]
    gc.collect()
    assert [it.wait()[0].item() for it in late] == [SIZE * it for it in range(9)]
    tensor = torch.ones(3)
    reference = weakref.ref(tensor)
    dist.all_reduce(tensor, async_op=True)
    del tensor, late
    dist.barrier()
    gc.collect()
    assert reference() is None and not scenic.torch._work._held_by_torch


def storage_that_is_freed_and_allocated_again_is_followed():
    tensor = torch.empty(1 << 18)
    for term in (1, 2, 3):
        tensor.untyped_storage().resize_(tensor.nbytes)
        dist.all_reduce(tensor.fill_(term))
        assert (tensor == term * SIZE).all()
        tensor.untyped_storage().resize_(0)


def unsuitable_tensors_are_refused():
    freed = torch.ones(4)
    freed.untyped_storage().resize_(0)
    for kind, words, call in [
        (
            TypeError,
            "on meta, and must be on the CPU",
            lambda: dist.all_reduce(torch.ones(1, device="meta")),
        ),
        (
            TypeError,
            "not defined for int64",
            lambda: dist.all_reduce(torch.arange(2), dist.ReduceOp.AVG),
        ),
        (ValueError, "no memory of its own", lambda: dist.all_reduce(freed)),
        (ValueError, "not contiguous", lambda: dist.irecv(torch.ones(4)[::2], RANK ^ 1)),
    ]:
        with raises(kind, words):
            call()


def a_disagreement_reaches_a_wait_and_a_backward_pass():
    group = dist.new_group()
    with raises(dist.DistBackendError, "disagree on the size in all_reduce"):
        dist.all_reduce(torch.ones(1 + (RANK == 1)), group=group)
    group = dist.new_group()
    model = small_model(process_group=group)
    with raises(RuntimeError, "ranks disagree: .* barrier"):
        dist.barrier(group) if RANK == 1 else gradients(model)


def cases():
    for size in GROUP_SIZES:
        yield f"operations equal Gloo's on {size} ranks", partial(operations_equal_gloos, size)
    for sharding in SHARDINGS:
        name = f"the card trains to Gloo's loss, with sharding {sharding}"
        yield name, partial(the_card_trains_to_gloos_loss, sharding)
    for case in [
        *([] if os.environ["RIG"] == "mock" else [operations_equal_gloos_under_loss]),
        ranks_with_uneven_inputs_join,
        compressed_gradients_are_close_and_half_as_long,
        a_hook_may_wait_within_a_callback,
        a_device_mesh_redistributes_a_tensor,
        work_runs_in_the_background,
        work_that_only_pytorch_holds_can_be_awaited_and_is_freed,
        storage_that_is_freed_and_allocated_again_is_followed,
        unsuitable_tensors_are_refused,
        a_disagreement_reaches_a_wait_and_a_backward_pass,
    ]:
        yield case.__name__.replace("_", " "), case


def main():
    dist.init_process_group("scenic", timeout=timedelta(seconds=300))
    # This names the group by a hash. Under a number, Gloo would find old addresses in the store.
    judges = dist.new_group(backend="gloo", use_local_synchronization=True)
    plan, failures = list(cases()), 0
    report = print if RANK == 0 else lambda *_, **__: None
    report(f"KTAP version 1\n1..{len(plan)}", flush=True)
    for number, (name, case) in enumerate(plan, start=1):
        failed = torch.ones(1)
        try:
            case()
            failed.zero_()
        except Exception:
            for line in traceback.format_exc().splitlines():
                print(f"# rank {RANK}: {line}", file=sys.stderr, flush=True)
        dist.all_reduce(failed, group=judges)
        failures += bool(failed)
        report("not ok" if failed else "ok", number, name, flush=True)
    dist.destroy_process_group()
    sys.exit(failures != 0)


GLOO = ask_gloo()
main()
