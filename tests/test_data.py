"""Finding, checking and downloading data files, against servers on the loopback interface."""

import hashlib
import io
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from mbolab.bench import InputError, load_task
from mbolab.bench.data import DataFile, array_of, built_once, cache_folder, fetch_files, load_files, member_of
from mbolab.bench.fetch import fetch_data
from mbolab.bench.tasks import BUILT_IN, superconductor, task_catalog

CONTENT = bytes(range(256)) * 1000


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def stored():
    folder = cache_folder() / "data"
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if (content := self.server.files.get(self.path[1:])) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content) + self.server.withheld))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def empty_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("MBOLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MBOLAB_DATA", raising=False)


@pytest.fixture
def serve(monkeypatch):
    """Start a server with these files, and add it to `MBOLAB_MIRROR`."""
    servers = []

    def serve(files, withheld=0):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.files, server.withheld, server.requests = files, withheld, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        monkeypatch.setenv("MBOLAB_MIRROR", " ".join(server.url for server in servers))
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def file_named(path="set/a.bin"):
    return DataFile(path, sha256(CONTENT), (f"http://127.0.0.1:9/{path}",))


def test_a_file_is_downloaded_once_with_progress(serve):
    server, shares = serve({"set/a.bin": CONTENT}), []
    [path] = fetch_files([file_named()], lambda name, share: shares.append(share))
    assert path.read_bytes() == CONTENT
    assert shares == sorted(shares)
    assert (shares[0], shares[-1], len(shares) > 3) == (0, 1, True)
    assert fetch_files([file_named()]) == [path]
    assert server.requests == ["/set/a.bin"]


@pytest.mark.parametrize(
    ("content", "withheld", "reason"),
    [(None, 0, "404"), (CONTENT[1:], 0, "SHA-256"), (CONTENT[:-10], 10, "broke off")],
    ids=["absent", "altered", "cut off"],
)
def test_a_bad_source_leaves_nothing_and_the_second_one_takes_over(serve, monkeypatch, content, withheld, reason):
    bad, good = serve({"a": content, "b": content}, withheld), serve({"a": CONTENT, "b": CONTENT})
    monkeypatch.delenv("MBOLAB_MIRROR")
    files = [DataFile(name, sha256(CONTENT), (f"{bad.url}/{name}", f"{good.url}/{name}")) for name in "ab"]
    with pytest.raises(InputError, match=f"{bad.url}/a: .*{reason}"):
        fetch_files([replace(files[0], sources=files[0].sources[:1])])
    assert stored() == []
    assert list(load_files(files)) == [CONTENT, CONTENT]
    assert stored() == ["a", "b"]
    assert "/b" not in bad.requests


def test_an_interrupted_download_leaves_nothing(serve):
    serve({"set/a.bin": CONTENT})

    def interrupt(name, share):
        if share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch_files([file_named()], interrupt)
    assert stored() == []


def test_simultaneous_downloads_all_get_the_whole_file(serve):
    serve({"set/a.bin": CONTENT})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: next(load_files([file_named()])), range(4))) == [CONTENT] * 4
    assert stored() == ["set/a.bin"]


def test_a_missing_file_is_reported_with_its_address_and_place():
    with pytest.raises(InputError) as caught:
        fetch_files([file_named(), file_named("set/b.bin")])
    for text in ("set/a.bin is missing", "http://127.0.0.1:9/set/a.bin", f"Save it as {file_named().cached}", "b.bin"):
        assert text in str(caught.value)


def test_a_copy_that_is_damaged_after_use_is_replaced_in_the_cache(serve):
    server = serve({"set/a.bin": CONTENT})
    next(load_files([file_named()]))
    file_named().cached.write_bytes(CONTENT[::-1])
    assert next(load_files([file_named()])) == CONTENT
    file_named().cached.write_bytes(b"")
    server.files.clear()
    with pytest.raises(InputError, match=r"set/a\.bin is damaged"):
        load_files([file_named()])


def test_the_users_folder_is_read_in_place_and_never_written(serve, write, monkeypatch):
    server, own = serve({"set/a.bin": CONTENT, "set/b.bin": CONTENT}), write("own/set/a.bin", "")
    monkeypatch.setenv("MBOLAB_DATA", "own")
    with pytest.raises(InputError, match=rf"own/set/a\.bin is damaged.*\nReplace it with {server.url}/set/a\.bin"):
        load_files([file_named()])
    assert own.read_bytes() == b""
    own.write_bytes(CONTENT)
    assert list(load_files([file_named(), file_named("set/b.bin")])) == [CONTENT] * 2
    assert (server.requests, stored(), list(own.parent.iterdir())) == (["/set/b.bin"], ["set/b.bin"], [own])


def test_a_mistyped_data_folder_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("MBOLAB_DATA", str(tmp_path / "typo"))
    with pytest.raises(InputError, match="typo, which is not a folder"):
        load_task("tfbind8").problem()


def test_a_cache_that_cannot_be_written_costs_only_time(write, monkeypatch):
    monkeypatch.setenv("MBOLAB_CACHE", str(write("not a folder", "")))
    write("own/set/a.bin", "").write_bytes(CONTENT)
    monkeypatch.setenv("MBOLAB_DATA", "own")
    assert next(load_files([file_named()])) == CONTENT
    assert built_once("key", lambda: np.arange(3)).tolist() == [0, 1, 2]


def test_an_array_is_checked_by_its_values(tmp_path):
    values = np.arange(12, dtype="<f4").reshape(4, 3)
    file = DataFile("a.npy", sha256(values), (), array_of("<f4", 3))
    for variant, sound in [(np.asfortranarray(values), True), (values.astype(">f8"), True), (values + 1, False)]:
        np.save(tmp_path / "a.npy", variant)
        assert (file.fault(tmp_path / "a.npy") is None) == sound
    (tmp_path / "a.npy").write_text("<?xml version='1.0'?><Error>NoSuchBucket</Error>")
    assert "cannot be read" in file.fault(tmp_path / "a.npy")


def test_a_member_comes_out_of_a_checked_archive(serve):
    content = zipped("inner/a.bin", CONTENT)
    file = DataFile("a.bin", sha256(CONTENT), (member_of(DataFile("a.zip", sha256(content), ()), "inner/a.bin"),))
    server = serve({"a.zip": content + b" "})
    with pytest.raises(InputError, match=rf"made from .*a\.zip:\n +{server.url}/a\.zip: the SHA-256"):
        fetch_files([file])
    server.files["a.zip"] = content
    assert next(load_files([file])) == CONTENT


def test_any_damage_to_a_built_array_is_noticed():
    values, builds = np.arange(500.0), []
    path, rng = cache_folder() / "built" / "key.npz", np.random.default_rng(0)
    for _ in range(40):
        for _ in range(2):
            assert np.array_equal(built_once("key", lambda: builds.append(1) or values), values)
        content = bytearray(path.read_bytes())
        content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        path.write_bytes(content[: rng.choice([len(content), rng.integers(len(content))])])
    assert 30 < len(builds) <= 40


def test_every_built_in_file_has_two_sources_and_a_checksum_on_the_first():
    files = [file for name in BUILT_IN for file in task_catalog()[name].load().data_files]
    assert len({file.path for file in files}) == len(files) == 2 + 168 + 10 + 4 + 13
    for file in files:
        assert len(file.sources) == 2
        assert len(file.sha256 or file.sources[0].origin.sha256) == 64


def test_tfbind8_is_fetched_while_another_task_fails(real_data, serve, cli):
    paths = [file.path for file in load_task("tfbind8").data_files]
    serve(dict.fromkeys(paths, b"<html>moved</html>"))
    serve({path: (real_data / path).read_bytes() for path in paths})
    done = cli("data", "fetch", "tfbind10,tfbind8", status=1)
    assert "tfbind10 failed: The data file tf_bind_10-pho4/tf_bind_10-x-0.npy is missing" in done.stdout
    assert "tfbind8: 50%" in done.stderr
    assert stored() == paths
    assert len(load_task("tfbind8").problem().y) == 32898


def test_superconductor_is_made_from_the_uci_archive(real_data, serve):
    content = zipped("unique_m.csv", (real_data / "uci/unique_m.csv").read_bytes())
    serve({superconductor.UCI_ARCHIVE.path: content})
    # UCI's own archive is not at hand, so this one stands in for it under its own checksum.
    archive = replace(superconductor.UCI_ARCHIVE, sha256=sha256(content))
    fetch_files([replace(superconductor.UCI_TABLE, sources=(member_of(archive, "unique_m.csv"),))])
    x, y = load_task("superconductor").table
    assert np.array_equal(x[-1263:], np.load(real_data / "superconductor/superconductor-x-4.npy"))
    assert np.array_equal(y[:5000], np.load(real_data / "superconductor/superconductor-y-0.npy").ravel())


def test_damaged_data_stop_a_sweep_before_any_run(real_data, tmp_path, monkeypatch, cli):
    shutil.copytree(real_data / "superconductor", tmp_path / "own/superconductor", copy_function=shutil.copyfile)
    np.save(damaged := tmp_path / "own/superconductor/superconductor-y-3.npy", np.zeros((5000, 1)))
    monkeypatch.setenv("MBOLAB_DATA", str(tmp_path / "own"))
    done = cli("run", "--task", "branin,superconductor", "--method", "random", "--in-process", status=2)
    assert f"{damaged} is damaged" in done.stderr
    assert "http://127.0.0.1:9/superconductor/superconductor-y-3.npy" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "results/runs.csv").exists()


def test_fetching_all_tasks_skips_those_that_cannot_run(monkeypatch):
    names = ["chain", "ant", "tfbind8"]
    monkeypatch.setattr("mbolab.bench.tasks.BUILT_IN", {name: BUILT_IN[name] for name in names})
    monkeypatch.setattr(task_catalog()["ant"].load(), "unavailable", lambda: "no simulator")
    assert fetch_data()[["task", "status", "rows"]].to_numpy().tolist() == [
        ["chain", "ready", 4000],
        ["ant", "skipped", 0],
        ["tfbind8", "failed", 0],
    ]
    assert fetch_data("ant")["status"].tolist() == ["failed"]
    with pytest.raises(InputError, match="Did you mean 'chain'"):
        fetch_data(["chian"])
