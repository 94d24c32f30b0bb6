"""One rank of DistributedDataParallel over PyTorch's own NCCL:  gpu_ddp.py FOLDER RANK RANKS

It prints a digest of the trained weights, which does not depend on the network, and the median step in ms.
"""
import hashlib
import signal
import statistics
import sys
import time

import torch  # type: ignore[import]

WIDTH, LAYERS, BATCH, STEPS = 2048, 6, 64, 30


def train(rank: int) -> tuple[str, float]:
    nn = torch.nn
    torch.manual_seed(0)
    layers = [layer for _ in range(LAYERS) for layer in (nn.Linear(WIDTH, WIDTH), nn.Tanh())]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).cuda())
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-4)
    torch.manual_seed(1 + rank)
    inputs = torch.randn(BATCH, WIDTH).cuda()
    losses, seconds = [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), inputs.tanh())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    if not losses[-1] < losses[0]:
        sys.exit(f"gpu_ddp: the model has not learnt: its loss went from {losses[0]} to {losses[-1]}")
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu().numpy()
    return hashlib.sha256(weights.tobytes()).hexdigest()[:12], statistics.median(seconds)


def main(folder: str, rank: int, ranks: int) -> None:
    checkpoints = []
    signal.signal(signal.SIGTERM, lambda *_: checkpoints.append(True))
    torch.cuda.set_device(rank % torch.cuda.device_count())
    torch.distributed.init_process_group("nccl", init_method=f"file://{folder}/store", rank=rank, world_size=ranks)
    digest, step_seconds = train(rank)
    signal.raise_signal(signal.SIGTERM)
    if not checkpoints:
        sys.exit("gpu_ddp: the handler of SIGTERM has not run")
    torch.distributed.destroy_process_group()
    print(f"result {digest} {step_seconds * 1e3:.1f}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
