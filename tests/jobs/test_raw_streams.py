"""raw_input, raw_output, and packed records in unpack."""

import fcntl
import os
import signal
import struct
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from harness import BACKEND, PROGRAM, SOURCE, barrel, read_events, write_conditions, write_events, write_geometry

CELLS = 156
RECORD = "id:u32 energy:f32 time:f32 quality:u16 gain:u8 flags:u8"
FROM_COLUMNS = "[input]\nmodule = hdf5_input\nfiles = hits.h5\n"
FROM_RECORDS = f"[input]\nmodule = raw_input\nfiles = hits.raw\nrecord = {RECORD}\n"
UNPACK = "[job]\ngeometry = geometry.h5\nconditions = conditions.h5\n{}[cells]\nmodule = unpack\n"
TO_COLUMNS = "[output]\nmodule = hdf5_output\nfile = out.h5\ncollections = cells\n"
TO_RECORDS = "[output]\nmodule = raw_output\nfile = out.raw\ncollection = {}\nrecord = {}\n"
READ = UNPACK.format(FROM_RECORDS) + TO_COLUMNS
RELAY = UNPACK.format(FROM_RECORDS) + TO_RECORDS.format("cells", "cell:u32")


@pytest.fixture(autouse=True)
def _detector():
    write_geometry("geometry.h5", **barrel(13, 12))
    write_conditions("conditions.h5", scale=np.linspace(1, 2, CELLS * 4).reshape(1, CELLS, 4))


def pack(layout, order, columns):
    """The records, from Python's integers: a record is one long number whose fields follow each other."""
    records = []
    for row in range(len(next(iter(columns.values())))):
        fields, position = [], 0
        for word in layout.split():
            name, kind = word.split("[")[0].split(":")
            bits = int(kind.lstrip("uifs"))
            for value in np.ravel(columns[name][row]) if name != "_" else [0]:
                position += -position % 8 if kind[0] in "uif" else 0
                number = np.array(value, f"f{bits // 8}").view(f"u{bits // 8}") if kind[0] == "f" else value
                fields.append((int(number) % 2**bits, position, bits))
                position += bits
        size = (position + 7) // 8
        whole = sum(value << (at if order == "little" else 8 * size - at - bits) for value, at, bits in fields)
        records.append(whole.to_bytes(size, order))
    return records


def stream(events, layout=RECORD, order="little"):
    packed = [pack(layout, order, event) for event in events]
    size = max(len(record) for records in packed for record in records)
    headers = [struct.pack("<4sIQII", b"CPEV", 1, number, len(records), size) for number, records in enumerate(packed)]
    return [header + b"".join(records) for header, records in zip(headers, packed, strict=True)]


def random_hits(counts=(40, 0, CELLS, 1, 33)):
    rng = np.random.default_rng(2)
    ranges = {"quality": (0, 2**12), "gain": (0, 4), "flags": (0, 8), "adc": (-2048, 2048)}
    return [
        {"id": rng.permutation(CELLS)[:count]}
        | {name: rng.normal(0, 100, count).astype("f4") for name in ("energy", "time")}
        | {name: rng.integers(*limits, count, dtype="i4") for name, limits in ranges.items()}
        for count in counts
    ]


def test_the_packer_of_these_tests_lays_bits_out_as_c_does():
    columns = {"adc": [0xABC], "gain": [1], "id": [0x0102]}
    assert pack("adc:12 gain:2 id:u16", "little", columns) == [bytes.fromhex("bc1a0201")]
    assert pack("adc:12 gain:2 id:u16", "big", columns) == [bytes.fromhex("abc40102")]


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize(
    "layout",
    [
        RECORD,
        "gain:u8 id:u64 _:u16 energy:f64 time:f32",
        "id:20 adc:s12 gain:2 flags:3 quality:13 _:5 time:f32",
        "energy:f32 quality:u32 gain:i16 _:u16",
        "adc:i16 gain:2",
        "energy:f32 id:u64",
        "flags:u8 _:u8 id:u16 energy:f32",
        "id:u16 quality:u16 energy:f32 gain:u8 _:u8 _:u16",
        "id:u32 adc:i16 gain:u8 flags:u8",
        "energy:f32",
        "time:f32 energy:f32",
        "flags:u8 gain:u8 quality:u16 energy:f32",
        "energy:f32 time:f32 quality:u16 gain:u8 flags:u8",
        "_:u8 gain:u8 adc:i16 _:u32 quality:u16 _:u16 time:f32",
        "energy:f32 _:u32 _:u64 time:f32",
    ],
)
def test_records_give_the_cells_that_columns_give(run_job, calopipe, layout, order):
    names = [word.split(":")[0] for word in layout.split()]
    events = random_hits() if "id" in names else random_hits((CELLS, 0, CELLS))
    events += [event | {"id": np.sort(event["id"])} for event in events]
    write_events("hits.h5", [{name: event[name] for name in event if name in names} for event in events])
    Path("hits.raw").write_bytes(b"".join(stream(events, layout, order)))
    calibration = ["cells.scale=scale"] if "adc" in names else []
    run_job(UNPACK.format(FROM_COLUMNS) + TO_COLUMNS, "output.file=columns.h5", *calibration)
    run_job(READ, f"input.record={layout}", f"input.byte_order={order}", "--batch", 2, *calibration)
    calopipe("diff", "columns.h5", "out.h5")
    assert [len(event["cell"]) for event in read_events("out.h5", "cells")] == [len(event["id"]) for event in events]


@pytest.mark.parametrize("layout", ["id:u32 energy:f32", "energy:f32"])
@pytest.mark.parametrize("cell", [0, CELLS - 1])
def test_a_record_with_a_bad_energy_is_named(run_job, layout, cell):
    hits = {"id": np.arange(CELLS), "energy": np.where(np.arange(CELLS) == cell, np.inf, 1)}
    Path("hits.raw").write_bytes(stream([hits], layout)[0])
    assert f"energy of the hit with the id {cell} " in run_job(READ, f"input.record={layout}", status=1).stderr


def test_units_scale_energy_and_time(run_job):
    layout = "id:u8 energy:s20 time:s4"
    Path("hits.raw").write_bytes(stream([{"id": [5], "energy": [-3], "time": [2]}], layout)[0])
    run_job(READ, f"input.record={layout}", "input.energy_unit=0.5 GeV", "input.time_unit=25 ns")
    [cells] = read_events("out.h5", "cells")
    assert (cells["energy"], cells["time"]) == (-1500, 50)
    run_job(READ, f"input.record={layout}", "input.sampling_fraction=0.25", "--force")
    assert read_events("out.h5", "cells")[0]["energy"] == -12


@pytest.mark.parametrize(("field", "value"), [("gain:u16", 256), ("quality:u32", 65536), ("flags:i8", -1)])
def test_a_value_too_large_for_its_column_is_not_wrapped(run_job, field, value):
    layout = f"id:u8 energy:f32 {field}"
    Path("hits.raw").write_bytes(stream([{"id": [5], "energy": [1], field.split(":")[0]: [value]}], layout)[0])
    assert "does not fit" in run_job(READ, f"input.record={layout}", status=1).stderr


def test_a_field_that_unpack_does_not_know_is_named(run_job):
    Path("hits.raw").write_bytes(b"")
    assert '"tme"' in run_job(READ, "input.record=id:u32 energy:f32 tme:f32", status=2).stderr


def test_files_pipes_and_standard_input_give_the_same(run_job, calopipe):
    events = stream(random_hits())
    Path("hits.raw").write_bytes(b"".join(events))
    run_job(READ, "output.file=whole.h5")
    Path("a.raw").write_bytes(b"".join(events[:2]))
    Path("b.raw").write_bytes(b"")
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=(events[2],), daemon=True)
    writer.start()
    run_job(READ, "input.files=?.raw pipe -", "--threads", 2, input=b"".join(events[3:]), text=False)
    writer.join()
    calopipe("diff", "whole.h5", "out.h5")


@pytest.mark.parametrize(
    ("selection", "rows"),
    [(("--skip", 2, "--events", 2), [CELLS, 1]), (("--shard", "1/2"), [CELLS, 1, 33]), (("--only", "1:3"), [1])],
)
def test_part_of_a_file(run_job, selection, rows):
    Path("hits.raw").write_bytes(b"".join(stream(random_hits())))
    run_job(READ, *selection)
    assert [len(event["cell"]) for event in read_events("out.h5", "cells")] == rows


@pytest.fixture
def relay():
    """A job between two pipes."""
    Path("relay.ini").write_text(RELAY)
    command = [PROGRAM, "run", "relay.ini", "input.files=-", "output.file=-", "--batch", "64", "--backend", BACKEND]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        watchdog = threading.Timer(120, job.kill)
        watchdog.start()
        yield job
        watchdog.cancel()
        job.kill()


def send(job, data):
    job.stdin.write(data)
    job.stdin.flush()


def test_a_slow_stream_is_not_held_back(relay):
    events = random_hits()
    packets = stream(events)
    answers = stream([{"cell": np.sort(event["id"])} for event in events], "cell:u32")
    send(relay, packets[0][:10])
    for packet, following, answer in zip(packets, [*packets[1:], b""], answers, strict=True):
        send(relay, packet[10:] + following[:10])
        assert relay.stdout.read(len(answer)) == answer
    relay.stdin.close()
    assert (relay.stdout.read(), relay.wait()) == (b"", 0)


def test_a_job_that_waits_for_input_can_be_stopped_and_its_stream_does_not_look_complete(relay):
    send(relay, stream(random_hits())[0])
    assert len(relay.stdout.read(24 + 4 * 40)) == 184
    relay.send_signal(signal.SIGTERM)
    assert relay.stdout.read() == b"CPEV"
    assert relay.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:100], "truncated at byte 100: event 1:0 lacks 564 of its 640 bytes"),
        (lambda data: data[:670], "truncated at byte 670, within an event header"),
        (lambda data: data[:664] + b"\0" + data[664:], "byte 664: expected an event header"),
        (lambda data: b"run,event,id,energy [MeV]\n1,1,1,1\n", "this is no raw stream"),
        (lambda data: data[:20] + b"\x0c" + data[21:], 'records of 12 bytes, but the job\'s "record" has 16'),
        (lambda data: data[:16] + b"\xff" * 4 + data[20:], "claims 4294967295 records"),
        (lambda data: data[:17] + b"\x3f" + data[18:], "truncated at byte"),
    ],
)
def test_a_damaged_stream_is_an_error_with_its_position(run_job, damage, message, piped):
    data = damage(b"".join(stream(random_hits())))
    Path("hits.raw").write_bytes(data)
    done = run_job(RELAY, f"input.files={'-' if piped else 'hits.raw'}", input=data, text=False, status=1)
    assert message in done.stderr.decode()
    assert ("standard input" if piped else "hits.raw") in done.stderr.decode()
    assert not list(Path().glob("out.*"))


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("id:u32 energy", "NAME:TYPE"),
        ("id:u32 energy:float", "none of u8"),
        ("id:57 energy:f32", "1 to 56"),
        ("id:u32 energy:f32 ID:u8", "twice"),
        ("id:u32 energy:f32[0]", "count"),
        ("id:u32 energy:f32 _:u64[512]", "4096 bytes"),
        ("_:u32", "no field"),
        ("id:f32 energy:f32", "integer"),
        ("id:u32 energy:f32[2]", "one number"),
        ("id:u32 e:f32", '"energy"'),
    ],
)
def test_a_wrong_layout_is_a_wrong_job(run_job, layout, message):
    Path("hits.raw").write_bytes(b"")
    assert message in run_job(READ, f"input.record={layout}", status=2).stderr


def random_table(counts=(70, 0, 1, 32, 300)):
    rng = np.random.default_rng(3)
    return [
        {"a": rng.integers(-16, 16, count, dtype="i1"), "b": rng.integers(2**40, size=count, dtype="u8")}
        | {"c": rng.normal(size=count), "d": rng.normal(size=count).astype("f4")}
        | {f"v{width}": rng.integers(2**32, size=(count, width), dtype="u4") for width in (2, 4, 8)}
        for count in counts
    ]


def test_raw_output_writes_records_of_every_size(run_job):
    events = random_table()
    write_events("hits.h5", events, "things")
    parts = {1: "d:f32", 2: "v2:u32[2]", 4: "v4:u32[4]", 8: "v8:u32[8]"}
    layouts = [" ".join(part for size, part in parts.items() if words & size) for words in range(1, 16)]
    layouts += [layouts[-1] + tail for tail in (" a:i32", " b:u64")]
    layouts += ["a:s5", "a:s7 b:41 c:f32 _:3 d:f64", "a:i8 c:f64 b:56", "a:i64 _:u8 b:i64"]
    orders = ["little", "big"] * len(layouts)
    sections = [
        TO_RECORDS.format("things", layout).replace("[output]", f"[out{i}]").replace("out.raw", f"{i}.raw")
        + f"byte_order = {orders[i]}\n"
        for i, layout in enumerate(layouts)
    ]
    run_job(FROM_COLUMNS + "".join(sections), "--batch", 3)
    for i, layout in enumerate(layouts):
        assert Path(f"{i}.raw").read_bytes() == b"".join(stream(events, layout, orders[i])), layout


@pytest.mark.parametrize(
    ("setting", "status", "message"),
    [
        ("output.record=a:s4", 1, "does not fit"),
        ("output.record=a:u64", 1, "does not fit"),
        ("output.record=b:u32", 1, "does not fit"),
        ("output.record=x:u8", 2, "b:u64"),
        ("output.record=c:i64", 2, "floating-point"),
        ("output.record=v2:u32", 2, "v2:u32[2]"),
        ("output.collection=thing", 2, "things"),
        ("output.file=hits.h5", 2, "overwrite"),
    ],
)
def test_raw_output_never_clips_and_keeps_an_older_file(run_job, setting, status, message):
    write_events("hits.h5", random_table(), "things")
    run_job(FROM_COLUMNS + TO_RECORDS.format("things", "c:f64"))
    older = Path("out.raw").read_bytes()
    assert message in run_job(FROM_COLUMNS + TO_RECORDS.format("things", "a:i8"), setting, status=status).stderr
    assert [(path.name, path.read_bytes()) for path in Path().glob("out.*")] == [("out.raw", older)]


def test_raw_output_replaces_only_its_own_earlier_output(run_job):
    Path("hits.raw").write_bytes(recorded := b"".join(stream(random_hits())))
    run_job(RELAY, "--shard", "0/2")
    run_job(RELAY, "--shard", "0/2", "output.record=energy:f32")
    assert "--force" in run_job(RELAY, "--shard", "1/2", status=2).stderr
    Path("out.raw").write_bytes(recorded)  # in place, so any mark stays on the file
    run_job(RELAY, "--shard", "0/2", status=2)
    assert Path("out.raw").read_bytes() == recorded
    run_job(RELAY, "--force")
    run_job(RELAY)
    with open("out.raw.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "still running" in run_job(RELAY, status=1).stderr


def test_a_pipe_of_no_bytes_is_an_error(run_job):
    assert "before its first byte" in run_job(READ, "input.files=-", input="", status=1).stderr
    assert not list(Path().glob("out.*"))


def test_a_damaged_count_is_refused_while_the_pipe_is_open(run_job):
    reading, writing = os.pipe()
    os.write(writing, struct.pack("<4sIQII", b"CPEV", 1, 1, 70_000, 16))
    assert "claims 70000 records" in run_job(READ, "input.files=-", stdin=reading, status=1).stderr
    os.close(reading)
    os.close(writing)
    data = {"input": b"".join(stream(random_hits())), "text": False}
    assert b"claims 40 records" in run_job(READ, "input.files=-", "input.max_records=39", status=1, **data).stderr


def two_streams():
    """They have the same event numbers, and differ in the energies of the second event."""
    events = [event for event in random_hits() if len(event["id"])] * 2
    ours = stream(events)
    events[1] = events[1] | {"energy": events[1]["energy"] + 1}
    assert stream(events)[1] != ours[1]
    return ours, stream(events)


@pytest.mark.parametrize("events_per_file", [0, 1, 2])
def test_only_the_same_stream_is_resumed(run_job, calopipe, events_per_file):
    def resume(packets, status=0):
        arguments = ["input.files=-", f"output.events_per_file={events_per_file}", "--resume"]
        return run_job(READ, *arguments, input=b"".join(packets), text=False, status=status).stderr.decode()

    ours, other = two_streams()
    run_job(READ, "input.files=-", "output.file=whole.h5", input=b"".join(ours), text=False)
    resume(ours)
    for part in sorted(Path().glob("out.0*.h5"))[2:]:
        part.unlink()
    before = {path: path.read_bytes() for path in Path().glob("out.*")}
    assert "another stream" in resume(other, status=1)
    assert "another stream" in resume(ours[:1], status=1)
    assert {path: path.read_bytes() for path in Path().glob("out.*")} == before
    resume(ours)
    calopipe("merge", "merged.h5", "out*.h5")
    calopipe("diff", "merged.h5", "whole.h5")


@pytest.mark.parametrize("sharded", [False, True])
def test_pieces_of_two_streams_are_not_merged(run_job, calopipe, sharded):
    ours, other = two_streams()
    for shard, (name, packets) in enumerate({"a": ours, "b": other[1:] if sharded else other}.items()):
        cut = ["--events", 2, "--shard", f"{shard}/2"] if sharded else ["output.events_per_file=2"]
        run_job(READ, "input.files=-", f"output.file={name}.h5", *cut, input=b"".join(packets), text=False)
    pieces = ["a.h5", "b.h5"] if sharded else ["a.000000.h5", *sorted(Path().glob("b.0*"))[1:]]
    assert "different streams" in calopipe("merge", "out.h5", *pieces, status=1).stderr
    if sharded:
        run_job(READ, "input.files=-", "output.file=b.h5", *cut, input=b"".join(ours), text=False)
        calopipe("merge", "out.h5", *pieces)


def test_raw_output_writes_the_events_that_pass_a_filter(run_job):
    events = random_table()
    write_events("hits.h5", events, "things")
    job = FROM_COLUMNS + "[large]\nmodule = select\ncollection = things\ncuts = a < 99\nkeep = events\nmin_rows = 50\n"
    run_job(job + TO_RECORDS.format("things", "a:i8"), "output.filter=large")
    assert Path("out.raw").read_bytes() == b"".join(stream(events, "a:i8")[::4])


def test_the_example_in_the_manual(run_job):
    page = (SOURCE / "docs" / "raw-streams.md").read_text()
    job, script = (page.split(f"```{language}\n")[1].split("```")[0] for language in ("ini", "python"))
    exec(script)
    run_job(job)
    assert Path("cells.raw").read_bytes() == struct.pack("<4sIQIIIfIf", b"CPEV", 1, 42, 2, 8, 7, 1250, 8, 310)


def test_a_file_listed_twice_is_refused(run_job):
    Path("hits.raw").write_bytes(b"".join(stream(random_hits())))
    assert "hits.raw twice" in run_job(READ, "input.files=hits.raw *.raw", status=2).stderr


@pytest.mark.parametrize("events", [0, 1])
def test_a_file_that_changes_during_the_job_is_an_error(run_job, events):
    """The job opens the pipe after it has looked at its files, and reaches hits.raw when the pipe is closed."""
    packets = stream(random_hits())
    Path("hits.raw").write_bytes(b"".join(packets))
    os.mkfifo("pipe")

    def change():
        with open("pipe", "wb") as pipe:
            pipe.write(packets[0])
            Path("hits.raw").write_bytes(b"".join(packets[:events]))

    threading.Thread(target=change, daemon=True).start()
    assert "hits.raw: it has changed since" in run_job(READ, "input.files=pipe hits.raw", status=1).stderr
    assert not list(Path().glob("out.*"))
