"""The forms that a file of endpoints can take."""

import io
import json

import pytest

from pombo.cli.commands.importing import EndpointLine
from pombo.cli.import_file import read_records

ITEMS = [
    {"account": "acme", "external_id": "007", "url": "https://h.test/a", "description": "Ação"},
    {"account": "b", "external_id": "8", "url": "https://h.test/b", "event_types": ["a.*", "b"],
     "ordered": True, "rate_per_second": 5, "metadata": {"Plan": "pro"}},
]  # fmt: skip
CSV = """\
account,external_id,url,description,event_types,ordered,rate_per_second,metadata.Plan
acme,007,https://h.test/a,Ação,,,,
b,8,https://h.test/b,,a.* b,true,5,pro
"""
HEADER = "account,external_id,url"


def read(content):
    content = content if isinstance(content, bytes) else content.encode()
    return [each for _, each in read_records(io.BytesIO(content), EndpointLine, "Reading")]


SAME = {
    "lines": "\n".join(map(json.dumps, ITEMS)),
    "array": json.dumps(ITEMS, indent=2),
    "array in UTF-16": json.dumps(ITEMS).encode("utf-16"),
    "plain": CSV,
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CSV.replace(",", ";").replace("true", "VERDADEIRO"),
    "Unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "title and empty rows": "Our endpoints,,\n\n" + CSV.replace("\n", "\n,,,\n"),
    "header in words": CSV.replace("account,external_id,url", "Account, External ID ,URL"),
    "row numbers": "".join(f"{n or ''},{row},\n" for n, row in enumerate(CSV.splitlines())),
    "header again": CSV + CSV.splitlines()[0],
    "list with commas": CSV.replace("a.* b", '"a.*, b"').replace(",5,", ",5.0,"),
    "list as JSON": CSV.replace("a.* b", '"[""a.*"", ""b""]"'),
    "list from PostgreSQL": CSV.replace("a.* b", '"{a.*,b}"').replace("true", "t"),
    "object as JSON": CSV.replace(".Plan", "").replace("pro", '"{""Plan"": ""pro""}"'),
    "nulls": CSV.replace("Ação,,,,", "Ação,NULL,\\N,N/A"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_form_gives_the_same_endpoints(content, capsys):
    assert read(content) == [EndpointLine(**item) for item in ITEMS]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"{HEADER},secrets\n", "no field `secrets`, but there is `secret`"),
        (f"{HEADER},URL\n", "Two columns give `URL`"),
        (f"{HEADER},metadata,metadata.a\n", "Two columns give `metadata.a`"),
        ("account,url\n", "needs a column `external_id`"),
        ("acme,17,https://h.test/\n", "a header row naming"),
        (f'{HEADER}\na,1,"https://h.test\nb,2,https://h.test\n', "Row 2 cannot be read"),
        ('[{"account": "a"},\n{"account": }]', "not valid JSON at line 2"),
        ('// Exported today\n[\n{"account": "a"}\n]', "not valid JSON at line 1"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_whole(content, words):
    with pytest.raises(ValueError, match=words):
        read(content)


@pytest.mark.parametrize(
    ("column", "cells", "words"),
    [
        ("ordered", b"maybe", "`ordered`: write true or false."),
        ("rate_per_second", b"1.000", "`rate_per_second`: write a whole number in plain digits"),
        ("envelope", b"xml", "`envelope`: use one of data, none, payload."),
        ("headers", b"A: CANARY", "`headers`: write it as JSON"),
        ("description", b"A\xe7\xe3o", "It is not UTF-8."),
        ("description", b"one,two", "Cell 5 is in a column with no name."),
        ("account_name", b"1.23457E+15", "`account_name`: a spreadsheet has rounded it"),
    ],
)
def test_a_bad_row_is_named_as_a_spreadsheet_numbers_it(column, cells, words, capsys):
    good = f'{HEADER},{column}\na,"1\n",https://h.test\n\n'.encode()
    assert len(read(good + b"a,2,https://h.test," + cells)) == 1
    said = capsys.readouterr().err
    assert said.startswith(f"row 4: {words}") and "CANARY" not in said


@pytest.mark.parametrize("ids", ["a;17.0", "17,00;1", "a;1.2e+16"])
def test_an_id_that_was_saved_as_a_number_is_refused(ids, capsys):
    assert read(f"account;external_id;url\n{ids};https://h.test") == []
    assert "Format the column as text" in capsys.readouterr().err


@pytest.mark.parametrize(("unit", "form"), [("line", "{}\n{}"), ("item", "[{},{}]")])
def test_an_empty_name_is_refused_in_words(unit, form, capsys):
    assert (
        len(read(form.format(*map(json.dumps, [ITEMS[0] | {"account_name": ""}, ITEMS[1]])))) == 1
    )
    expected = f"{unit} 1: `account_name`: it cannot be empty or hold control characters.\n"
    assert capsys.readouterr().err == expected


def test_a_bad_first_line_does_not_hide_that_a_file_is_json_lines():
    assert len(read("# Exported today\n" + SAME["lines"])) == 2


def test_a_sheet_sets_up_accounts_and_endpoints(run, pombo, account, receiver):
    sheet = (
        f"{HEADER},channels,key_type,svix_headers,account_rate_per_second,account_metadata.tier\n"
        f"new-{account},1,{receiver.url},eu,Ed25519,yes,20,gold\n"
    )
    assert "Bad rows: 0" in run("endpoints", "import", "-", input=sheet).stdout
    made = pombo.get_account(f"new-{account}")
    assert (made.svix_headers, made.rate_per_second, made.metadata) == (True, 20, {"tier": "gold"})
    [endpoint] = pombo.list_endpoints(made.id, external_id="1")
    assert (endpoint.channels, endpoint.key_type) == (["eu"], "ed25519")


def test_a_url_of_another_kind_is_left_to_the_server(run, account):
    sheet = f"{HEADER},kind\n{account},1,amqp://127.0.0.1/,rabbitmq\n"
    assert "Bad rows: 0" in run("endpoints", "import", "-", "--dry-run", input=sheet).stdout
