"""schemathesis, briefly. `docs/reliability.md` has the command for a longer run."""

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from sedem_stream.service.http.app import ROUTES
from tests.streams import blobs

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


def test_generated_requests_get_no_5xx_and_replies_as_documented(api, client):
    schema = schemathesis.openapi.from_dict(api.read("/openapi.json"))
    schema.validate()
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len({each.definition.raw["operationId"] for each in operations}) == len(ROUTES)
    answered, session = set(), requests.Session()
    session.trust_env = False

    for operation in operations:
        if operation.label == "POST /v1/models":
            continue  # It would leave models in a daemon that other tests share.
        client.learn(*blobs(["cat", "dog"], 4))
        modes = [operation.as_strategy(mode) for mode in schemathesis.GenerationMode]

        @settings(
            max_examples=8,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(modes[0] | modes[1])
        def fuzz(case):
            if "model" in case.path_parameters:
                case.path_parameters["model"] = api.model
            response = case.call(base_url=api.url, session=session)
            case.validate_response(response, checks=CHECKS)
            answered.add((case.operation.label, response.status_code))

        fuzz()
    assert {200, 400, 404} <= {status for _, status in answered}
