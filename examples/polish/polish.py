"""Polish a draft genome with rounds of minimap2 and racon, and measure each round."""

import asyncio
from pathlib import Path

import sennit

SAMPLES = Path("/usr/share/doc/racon/examples/data")


def identity(alignments: str) -> float:
    """Matching bases over aligned columns: fields 10 and 11 of a PAF file."""
    rows = [line.split("\t") for line in Path(alignments).read_text().splitlines()]
    return sum(int(row[9]) for row in rows) / sum(int(row[10]) for row in rows)


async def polish(
    node: sennit.Node, draft: Path, *, reads: Path, threads: int, gpu_racon: str
) -> Path:
    # The second task reads what the first writes, so it waits for it.
    node.add(
        ["minimap2", "-x", "map-ont", "-t", threads, draft, reads],
        name="map",
        inputs=[draft, reads],
        stdout="overlaps.paf",
        cpus=threads,
    )
    on_cpu = ["racon", "-t", threads, reads, "overlaps.paf", draft]
    on_gpu = [gpu_racon, "--cudapoa-batches", 1, *on_cpu[1:]]
    node.add(
        on_gpu if gpu_racon else on_cpu,
        gpus=1 if gpu_racon else 0,
        cpu_fallback=on_cpu,
        name="consensus",
        inputs=[reads, "overlaps.paf", draft],
        stdout="polished.fasta",
        cpus=threads,
    )
    return node.cwd / "polished.fasta"


async def assess(node: sennit.Node, assembly: Path, *, reference: Path) -> float:
    node.add(
        ["minimap2", "-x", "map-ont", "-c", "--secondary=no", "-t", 1, reference, assembly],
        name="align",
        inputs=[reference, assembly],
        stdout="alignments.paf",
    )
    return await node.add(identity, "alignments.paf", name="identity", inputs=["alignments.paf"])


async def main(
    node: sennit.Node,
    *,
    rounds: int = 3,
    threads: int = 1,
    gpu_racon: str = "",
    reads: Path = SAMPLES / "sample_reads.fastq.gz",
    draft: Path = SAMPLES / "sample_layout.fasta.gz",
    reference: Path = SAMPLES / "sample_reference.fasta.gz",
) -> None:
    # An assessment is not awaited here, so the next round runs beside it.
    assessments = [node.add(assess, draft, cwd="quality_0")]
    for number in range(1, rounds + 1):
        draft = await node.add(polish, draft, cwd=f"round_{number}")
        assessments.append(node.add(assess, draft, cwd=f"quality_{number}"))

    identities = await asyncio.gather(*assessments)
    report = "\n".join(f"round {number}: identity {it:.2%}" for number, it in enumerate(identities))
    await node.write("identity.txt", report + "\n")
    print(report)
