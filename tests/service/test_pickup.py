from types import SimpleNamespace

from grpc_health.v1 import health, health_pb2_grpc

from sedem_client.v1.sedem_pb2_grpc import SedemServiceServicer, add_SedemServiceServicer_to_server
from sedem_stream.service.pickup import SharedPickup


def test_only_predictions_and_health_checks_have_queues_of_their_own():
    generic = []
    registered = []
    server = SimpleNamespace(
        add_generic_rpc_handlers=generic.extend,
        add_registered_method_handlers=lambda _, handlers: registered.extend(handlers),
    )
    add_SedemServiceServicer_to_server(SedemServiceServicer(), SharedPickup(server))
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), SharedPickup(server))
    assert (len(generic), registered) == (2, ["Predict", "Check"])
