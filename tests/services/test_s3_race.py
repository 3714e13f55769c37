"""Writers of one table agree through conditional writes, so our S3 server must be strict on them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError
from s3 import BUCKET, KEY_ID, SECRET

WRITERS = 3
KEYS = 100


def test_one_of_several_racing_conditional_writes_wins_and_its_bytes_stay(s3):
    # SeaweedFS keeps each loser waiting for seconds, so the races for all keys overlap.
    count = WRITERS * KEYS
    config = Config(proxies={}, retries={"total_max_attempts": 1}, max_pool_connections=count)
    session = boto3.Session(KEY_ID, SECRET, region_name="us-east-1")
    client = session.client("s3", endpoint_url=s3.endpoint, config=config)
    barriers = [threading.Barrier(WRITERS, timeout=60) for _ in range(KEYS)]

    def write(number):
        """Returns the bytes if they were taken."""
        key = number // WRITERS
        body = f"writer {number}\n".encode() * (1 if key % 2 else 5000)
        barriers[key].wait()
        try:
            client.put_object(Bucket=BUCKET, Key=f"race/{key}", Body=body, IfNoneMatch="*")
        except ClientError as error:
            assert error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412), error
            return None
        return body

    with ThreadPoolExecutor(count) as pool:
        taken = list(pool.map(write, range(count)))
    for key in range(KEYS):
        winners = [body for body in taken[key * WRITERS : (key + 1) * WRITERS] if body]
        assert winners == [s3.read(f"race/{key}")], key
