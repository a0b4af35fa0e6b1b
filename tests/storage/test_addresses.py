import pytest

from wordkiln import InputError
from wordkiln.addresses import parse_remote, without_credentials
from wordkiln.workflow.configuration import build_settings


@pytest.mark.parametrize(
    ("address", "root", "shown", "path"),
    [
        ("s3a://b/a b//c/", "s3://b/", "s3://b", "a b/c"),
        ("S3://b", "s3://b/", "s3://b", ""),
        ("s3://b/part-?.txt?region=eu-west-1", "s3://b/?region=eu-west-1", "s3://b", "part-?.txt"),
        ("s3://k:a/b+c@b/x@y", "s3://k:a%2Fb%2Bc@b/", "s3://b", "x@y"),
        ("s3://k:p@ss@b/x", "s3://k:p%40ss@b/", "s3://b", "x"),
        ("s3://k:12/b@b/x", "s3://k:12%2Fb@b/", "s3://b", "x"),
        ("s3://k:a%2Fb@b/day=1%3A2", "s3://k:a%2Fb@b/", "s3://b", "day=1%3A2"),
        ("hdfs://node:8020/a@b", "hdfs://node:8020/", "hdfs://node:8020", "a@b"),
        ("abfs://box@account/x?sig=abc", "abfs://box@account/?sig=abc", "abfs://box@account", "x"),
    ],
)
def test_an_address_is_split_into_what_opens_it_and_what_may_be_shown(address, root, shown, path):
    assert parse_remote(address) == (root, shown, path)


def test_credentials_are_left_out_of_text_errors_and_stored_settings():
    address = "s3://KEY:se/cret@bucket/a b?secret_key=hidden"
    assert without_credentials(f"in {address}, {address}") == "in s3://bucket/a b, s3://bucket/a b"
    assert str(InputError(f"no {address}")) == "no s3://bucket/a b"
    settings = build_settings({"input.paths": address, "train.warm_start": address})
    assert "cret" not in settings.model_dump_json()
    assert settings.input.paths == (address,)
