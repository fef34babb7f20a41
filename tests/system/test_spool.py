from sennit.model.frames import Report, Started, encode_lines
from sennit.system.spool import Spool, Tail


def test_a_frame_torn_at_any_byte_costs_no_other(tmp_path):
    torn = encode_lines([Started(2, 0)]).rstrip()
    for size in range(len(torn)):
        file = str(tmp_path / str(size))
        spool, tail = Spool(file), Tail(file, Report)
        spool.append([Started(1, 0)])
        with open(file, "ab") as killed_writer:
            killed_writer.write(torn[:size])
        assert tail.read() == [Started(1, 0)]
        spool.append([Started(3, 0)])
        spool.close()
        assert tail.read() == [Started(3, 0)]


def test_a_spool_cut_or_damaged_at_any_byte_keeps_what_is_intact_and_reports_the_rest(tmp_path):
    def read(data):
        (tmp_path / "spool").write_bytes(data)
        tail, notices = Tail(str(tmp_path / "spool"), Report), []
        reports = tail.read()
        tail.report_damage(notices.append)
        return reports, notices

    written = [Started(ticket, 0) for ticket in range(3)]
    whole = encode_lines(written)
    assert read(whole) == (written, [])
    for at in range(1, len(whole)):
        line = whole.count(b"\n", 0, at)
        reports, notices = read(whole[:at])
        assert reports == written[:line]
        assert bool(notices) == (not whole[:at].endswith(b"\n"))

        reports, (notice,) = read(whole[:at] + b"\0" + whole[at + 1 :])
        joined = whole[at:].startswith(b"\n")
        assert reports == written[:line] + written[line + 1 + joined :]
        assert notice.startswith("1 report in ")
