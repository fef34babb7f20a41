"""A stand-in for `nvidia-smi`, which prints a report that the test writes."""


def report(*cards):
    """Each card is a dict of what differs from an idle one of 16,000 MiB."""
    parts = []
    for number, given in enumerate(cards):
        card = {"total": 16000, "used": 0, "mode": "Default", "minor": number, "pid": 0} | given
        process = (
            "<process_info><pid>{pid}</pid><type>C</type>"
            "<used_memory>{used} MiB</used_memory></process_info>"
        )
        parts.append(
            (
                '<gpu id="0000:0{number}:00.0"><product_name>Card</product_name>'
                "<uuid>GPU-{number}</uuid><minor_number>{minor}</minor_number>"
                "<compute_mode>{mode}</compute_mode><fb_memory_usage><total>{total} MiB</total>"
                "<used>{used} MiB</used></fb_memory_usage>"
                f"<processes>{process if card['pid'] else ''}</processes></gpu>"
            ).format(number=number, **card)
        )
    return f'<?xml version="1.0" ?><nvidia_smi_log>{"".join(parts)}</nvidia_smi_log>'


def install(project, *cards, script='cat "$0.xml"'):
    project.write("bin/new", report(*cards)).rename(project / "bin/nvidia-smi.xml")
    project.write("bin/nvidia-smi", f'#!/bin/sh\necho >> "$0.calls"\n{script}\n')
    project.env["PATH"] = f"{project / 'bin'}:{project.env['PATH']}"
    project.env["SENNIT_GPU_LEDGER"] = str(project / "ledger")
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
