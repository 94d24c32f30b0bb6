"""Trains one model twice with DistributedDataParallel: with Gloo's all-reduce, and with the NCCL plugin's.

PyTorch's CPU build has no NCCL, so a communication hook hands the gradients to the plugin. Gloo still does the
set-up and the final checks. Started by torchrun.
"""
import hashlib
import statistics
import sys
import time
from typing import Any

import torch  # type: ignore[import]
from net_ring import NetRing  # type: ignore[import]

FEATURES, WIDTH, CLASSES, BATCH = 256, 1024, 10, 32


def gather(value: Any) -> list[Any]:
    values = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(values, value)
    return values


def average_over(ring, bucket):  # type: ignore[no-untyped-def]  # DDP accepts no annotations but its own types
    ring.all_reduce(bucket.buffer().div_(ring.ranks))
    done = torch.futures.Future()
    done.set_result(bucket.buffer())
    return done


def train(name: str, ring: Any, steps: int) -> tuple[float, Any]:
    """Returns the mean time of a step, and the weights."""
    rank, nn = torch.distributed.get_rank(), torch.nn
    torch.manual_seed(0)
    teacher = torch.randn(FEATURES, CLASSES)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(
        nn.Linear(FEATURES, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, CLASSES)))
    if ring:
        model.register_comm_hook(ring, average_over)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.8)

    # Each rank has data of its own, which a worker loads. That is forked anew for each half of the run.
    inputs = torch.randn(steps // 2 * BATCH, FEATURES, generator=torch.Generator().manual_seed(1 + rank))
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, (inputs @ teacher).argmax(1)),
                                         batch_size=BATCH, num_workers=1, multiprocessing_context="fork")
    losses, seconds = [], []
    for _ in range(2):
        for batch, labels in loader:
            start = time.perf_counter()
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(batch), labels)
            loss.backward()
            optimizer.step()
            seconds.append(time.perf_counter() - start)
            losses.append(loss.item())
    del seconds[:2]  # in which DDP sorts its buckets

    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    digests = gather(hashlib.sha256(weights.numpy().tobytes()).hexdigest())
    if len(set(digests)) != 1:
        sys.exit(f"{name}: the ranks' weights differ: {digests}")
    if not statistics.mean(losses[-5:]) < 0.75 * losses[0]:
        sys.exit(f"{name}: the model has not learnt: its loss went from {losses[0]} to {losses[-1]}")
    if rank == 0:
        print(f"{name:<12} step: mean {statistics.mean(seconds) * 1e3:6.1f} ms, "
              f"median {statistics.median(seconds) * 1e3:6.1f}, worst {max(seconds) * 1e3:6.1f};  "
              f"loss {losses[0]:.3f} to {losses[-1]:.3f};  weights {digests[0][:12]} on all {len(digests)} ranks")
    return statistics.mean(seconds), weights


def main(steps: int) -> None:
    torch.distributed.init_process_group("gloo")
    rank = torch.distributed.get_rank()
    gloo_seconds, gloo_weights = train("Gloo", None, steps)
    ring = NetRing(rank, torch.distributed.get_world_size(), gather)
    plugin_seconds, plugin_weights = train("NCCL plugin", ring, steps)
    ring.close()
    difference = (plugin_weights - gloo_weights).abs().max().item()
    if not difference < 1e-4:  # the two add in different orders
        sys.exit(f"the weights differ from Gloo's by {difference}")
    if rank == 0:
        print(f"The plugin's step takes {plugin_seconds / gloo_seconds:.2f} of Gloo's. "
              f"Their weights differ by {difference:.1e} at most.")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]))
