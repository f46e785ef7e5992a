"""Folders laid out as upstream's VINE writers leave them."""


def write_generation(run, number, parent, offspring):
    folder = run / "snapshots" / f"snapshot_gen_{number:04}"
    folder.mkdir(parents=True)
    for kind, rows in (("parent", [parent]), ("offspring", offspring)):
        text = "".join(" ".join(str(float(value)) for value in row) + "\r\n" for row in rows)
        (folder / f"snapshot_{kind}_{number:04}.dat").write_bytes(text.encode())
    return folder
