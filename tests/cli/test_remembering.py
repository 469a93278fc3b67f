"""A model remembers how it was told to read a file."""

import csv
import io


def test_later_commands_need_no_flags(run, client):
    rows = "".join(f"t{n},{10 + n % 3},1.234,01/02/2024,x{n},{'abc'[n % 3]}\n" for n in range(30))
    header = "ticket,shop,price,sold,remark,team\n"
    flags = "--id ticket --label team --category shop --ignore remark"
    flags += " --decimal-mark comma --date-order dmy"
    run("learn", "-", *flags.split(), input=header + rows)

    run("learn", "-", input=header + "t99,11,2.345,03/04/2024,y,b\n")
    (sample,) = client.samples(1, inputs=True)
    assert (sample.id, sample.input["shop"], sample.input["price"]) == ("t99", "11", 2345)
    assert sample.input["sold (month)"] == "Apr" and "remark" not in sample.input

    answers = run("predict", "-", input="ticket,shop,price,sold\nq1,12,1.234,01/02/2024\n").stdout
    (answer,) = csv.DictReader(io.StringIO(answers))
    assert (answer["id"], answer["prediction"]) == ("q1", "c")
    refusal = run("learn", "-", "--number", "shop", input=header + rows, status=1).output
    assert "has learned 'shop' as categories" in refusal


def test_a_file_may_lack_what_is_remembered_and_a_flag_overrides_it(run, client):
    flags = "--id key --label kind --ignore b"
    run("learn", "-", *flags.split(), input="key,a,b,kind\nk,1,2,x\n")
    run("learn", "-", input="a,label\n2,y\n")
    assert client.status().columns == ("a",)
    client.rebuild()
    run("learn", "-", "--number", "b", input="key,a,b,kind\nm,1,2,x\n")
    assert set(client.status().reading) == {"id=key", "label=kind", "number=b"}
    assert client.status().columns == ("a", "b")
