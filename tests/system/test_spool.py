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
