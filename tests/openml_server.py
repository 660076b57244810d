"""A loopback server that speaks the part of OpenML's API that the `openml` client uses."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import arff
import xmltodict

API = "/api/v1/xml"


def document(root, content):
    def prefixed(value):
        if isinstance(value, dict):
            return {k if k[0] in "@#" else f"oml:{k}": prefixed(v) for k, v in value.items()}
        return [prefixed(item) for item in value] if isinstance(value, list) else value

    namespace = {"@xmlns:oml": "http://openml.org/openml"}
    return xmltodict.unparse(prefixed({root: namespace | content})).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path in self.server.silent:
            self.server.closing.wait()
            return
        unknown = document("error", {"code": 111, "message": "Unknown"})
        body = self.server.routes.get(self.path, unknown)
        if self.server.busy_replies:
            self.server.busy_replies -= 1
            body = unknown = document("error", {"code": 107, "message": "Database is busy"})
        fault = next(self.server.faults.get(self.path, iter(())), None)
        if isinstance(fault, int):
            self.send_error(fault)
        if fault == "damaged":
            body = body[:-1]
        elif fault:  # a status, or a connection that is dropped
            return
        if self.path.endswith("?location="):  # the MinIO client asks for the bucket's region
            body = b"<LocationConstraint/>"
        self.send_response(412 if body is unknown else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"etag"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if self.path in self.server.cut_off else body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class OpenML(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.routes, self.requests, self.silent, self.cut_off = {}, [], set(), set()
        self.busy_replies = 0
        self.faults = {}  # by path, an iterator over what the next requests meet
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def add_dataset(self, number, frame, target="y", parquet=False, sparse=False, **fields):
        nominal = frame.select_dtypes(exclude="number")
        levels = {name: sorted(column.dropna().unique()) for name, column in nominal.items()}
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        content = {
            "relation": "made_up",
            "attributes": [(name, levels.get(name, "NUMERIC")) for name in frame],
            "data": [{i: v for i, v in enumerate(row) if v} for row in rows] if sparse else rows,
        }
        self.routes[f"/files/{number}.arff"] = text = arff.dumps(content).encode()
        if parquet:
            typed = frame.astype(dict.fromkeys(levels, "category"))
            self.routes[f"/bucket/{number}.pq"] = typed.to_parquet()
            fields["parquet_url"] = f"{self.address}/bucket/{number}.pq"
        description = {
            "id": number,
            "name": f"table{number}",
            "version": 1,
            "format": "Sparse_ARFF" if sparse else "ARFF",
            "url": f"{self.address}/files/{number}.arff",
            "default_target_attribute": target,
            "md5_checksum": hashlib.md5(text).hexdigest(),
        }
        self.routes[f"{API}/data/{number}"] = document("data_set_description", description | fields)
        features = [
            {"index": index, "name": name, "data_type": "numeric"}
            | ({"data_type": "nominal", "nominal_value": levels[name]} if name in levels else {})
            for index, name in enumerate(frame)
        ]
        self.routes[f"{API}/data/features/{number}"] = document(
            "data_features", {"feature": features}
        )

    def add_task(self, number, dataset, n_rows, type_id=1, target="y", folds=3, repeats=2):
        """Row r is tested in fold (r // (repeat + 1)) % folds."""
        lines = [
            ["TEST" if row // (repeat + 1) % folds == fold else "TRAIN", row, repeat, fold]
            for repeat in range(repeats)
            for fold in range(folds)
            for row in range(n_rows)
        ]
        numbers = [(name, "NUMERIC") for name in ("rowid", "repeat", "fold")]
        attributes = [("type", ["TRAIN", "TEST"]), *numbers]
        content = {"relation": "splits", "attributes": attributes, "data": lines}
        self.routes[f"/splits/{number}"] = arff.dumps(content).encode()
        procedure = {
            "type": "crossvalidation",
            "data_splits_url": f"{self.address}/splits/{number}",
            "parameter": [
                {"@name": "number_repeats", "#text": str(repeats)},
                {"@name": "number_folds", "#text": str(folds)},
            ],
        }
        inputs = [
            {
                "@name": "source_data",
                "data_set": {"data_set_id": dataset, "target_feature": target},
            },
            {"@name": "estimation_procedure", "estimation_procedure": procedure},
        ]
        task = {"task_id": number, "task_type_id": type_id, "task_type": "Some", "input": inputs}
        self.routes[f"{API}/task/{number}"] = document("task", task)

    def add_suite(self, number, tasks):
        words = dict.fromkeys(["name", "description", "status", "creation_date"], "text")
        members = {"data": {"data_id": tasks}, "tasks": {"task_id": tasks}}
        study = {"id": number, "main_entity_type": "task", "creator": 1} | words | members
        self.routes[f"{API}/study/{number}"] = document("study", study)
