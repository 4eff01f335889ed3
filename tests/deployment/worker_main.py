"""Run Microsoft's Python worker over JSON Lines instead of gRPC, on the worker's own interpreter.

Print the indexing result, then one response for each invocation read from stdin.
"""

import asyncio
import json
import logging
import logging.handlers
import sys
from pathlib import Path
from types import SimpleNamespace as Message

import azure_functions_runtime as runtime
from azure_functions_runtime.bindings.datumdef import Datum
from azure_functions_runtime.native_invocation import invocation_request_native


class FakeProtos:
    class BindingInfo(Message):
        undefined, out, inout = 0, 1, 2

    class StatusResult(Message):
        Failure, Success = 0, 1

    def __getattr__(self, name):
        return Message


def encode_datum(value):
    if isinstance(value, dict):
        return {name: encode_datum(item) for name, item in value.items()}
    return Datum(value, "string")


def decode_datum(value):
    """Convert `value` for json.dumps. Bytes are decoded as Latin-1, which is lossless."""
    return value.decode("latin-1") if isinstance(value, bytes) else value.value


async def index_functions(app_directory):
    init_request = Message(capabilities={}, function_app_directory=app_directory)
    request = Message(
        request=Message(worker_init_request=init_request), properties={"protos": FakeProtos()}
    )
    result = (await runtime.worker_init_request(request)).result
    assert result.status == FakeProtos.StatusResult.Success, result
    metadata_results = (await runtime.functions_metadata_request(request)).function_metadata_results
    return {metadata.name: metadata for metadata in metadata_results}


async def invoke_function(function, data):
    ((name, binding),) = [
        binding_item for binding_item in function.bindings.items() if binding_item[0] != "$return"
    ]
    if binding.type == "httpTrigger":
        datum = Datum(encode_datum(data), "http")
    else:
        datum = Datum(data, "json" if binding.type == "timerTrigger" else "string")
    is_successful, return_value, _, _, failure = await invocation_request_native(
        "invocation", function.function_id, [(name, datum)], {"Id": encode_datum("message")}
    )
    return {"ok": is_successful, "returned": return_value, "failure": failure}


async def main(packages_directory):
    sys.path[:0] = [packages_directory, str(Path.cwd())]
    logs = logging.handlers.BufferingHandler(sys.maxsize)
    logging.basicConfig(level=logging.INFO, handlers=[logs])
    runtime.start_threadpool_executor()
    functions = await index_functions(str(Path.cwd()))
    triggers = {name: json.loads(metadata.raw_bindings[0]) for name, metadata in functions.items()}
    index_result = {
        "triggers": triggers,
        "modules": list(sys.modules),
        "python": sys.version_info[:2],
    }
    print(json.dumps(index_result), flush=True)
    for line in sys.stdin:
        name, data = json.loads(line)
        response = await invoke_function(functions[name], data)
        response["logs"] = [record.getMessage() for record in logs.buffer]
        print(json.dumps(response, default=decode_datum), flush=True)
        logs.flush()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
