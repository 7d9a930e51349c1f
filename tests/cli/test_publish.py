import re

import pytest

from pombo.models import MAX_DATA_BYTES

DATA = '{"z":1, "a":1.10,"id":9007199254740993,"s":"ação \u2028 \\u00e7"}'.encode()


def line(account, data=b"1", extra=b""):
    return b'{"account":"%s","type":"t"%s,"data":%s}' % (account.encode(), extra, data)


def test_one_event_is_sent_byte_for_byte(run, account, endpoint, receiver):
    [event] = run.json("publish", account, "t", DATA.decode())
    request = receiver.next()
    assert (request.headers["webhook-id"], request.body) == (event["id"], DATA)
    run("publish", account, "t", "-", input=DATA + b"\n")
    assert receiver.next().body == DATA


def test_data_that_is_not_json_is_refused(run, account):
    assert "JSON" in run("publish", account, "t", "{id: 1}", exits=1).stderr


@pytest.mark.parametrize(("start", "end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n \r\n")])
def test_a_files_data_is_sent_byte_for_byte(run, account, endpoint, receiver, tmp_path, start, end):
    (tmp_path / "events").write_bytes(start + line(account, DATA) + end + line(account, DATA))
    assert run.json("publish", "--file", tmp_path / "events") == [{"published": 2, "bad_lines": 0}]
    assert [receiver.next().body, receiver.next().body] == [DATA, DATA]


def test_each_bad_line_is_named_and_the_rest_are_published(run, pombo, account):
    bad = {
        b"{oops": "one whole JSON object",
        line(account, b"NaN"): "malformed",
        line(account, b'"\xe7"'): "UTF-8",
        line(account, extra=b',"tipe":1'): "`tipe`",
        line("nobody"): "not_found",
        line(account, b"[" * 100_000 + b"]" * 100_000): "nested",
        line(account, b'"%s"' % (b"x" * MAX_DATA_BYTES)): "too_large",
        line(account, b'"%s"' % (b"x" * 3 * MAX_DATA_BYTES)): "1 MiB",
    }
    text = b"\n".join([line(account), b"", *bad, line(account)])
    result = run("publish", "--file", "-", input=text, exits=1)
    named = dict(re.findall(r"line (\d+): (.*)", result.stderr))
    assert len(named) == len(bad)
    for number, cause in enumerate(bad.values(), 3):
        assert cause in named[str(number)]
    assert len(list(pombo.list_events(account))) == 2


def test_a_file_of_many_batches_is_published_in_order_and_once(run, pombo, account):
    text = b"\n".join(line(account) for _ in range(2100))
    for _ in range(2):
        run("publish", "--file", "-", "--key-prefix", "march", input=text)
    keys = [event.idempotency_key for event in pombo.list_events(account)]
    assert keys == [f"march:{number}" for number in range(2100, 0, -1)]


def test_large_events_are_spread_over_batches(run, account):
    text = b"\n".join([line(account, b'"%s"' % (b"x" * 1_000_000))] * 12)
    assert run.json("publish", "--file", "-", input=text) == [{"published": 12, "bad_lines": 0}]


def test_an_empty_file_is_pointed_out(run):
    assert "empty" in run("publish", "--file", "-", input=b"").stderr


def test_a_stop_midway_says_which_lines_are_in_doubt(run, account):
    result = run("publish", "--file", "-", "--api-key", "wrong", input=line(account), exits=1)
    assert "Lines 1 to 1 were not confirmed" in result.stderr
