PYTHON ?= python3
# Where torch comes from, if not from pip's own index, whose Linux wheels carry CUDA.
TORCH_INDEX ?=
VENV := .venv
BIN := $(VENV)/bin
# Stubs must not be newer than the oldest protobuf that they run on, so their compiler is pinned.
PROTOC := .tools/protoc
STUBS ?= client
# The client alone, beside Triton's, whose stubs and protobuf release clash with the daemon's.
CLIENTS := .tools/clients
# An S3 server, apart, since pip searches dozens of releases to fit its boto3 to s3fs's botocore.
S3 := .tools/s3
# The tests start many daemons, and torch imports three times as fast from cached bytecode.
unexport PYTHONDONTWRITEBYTECODE
# Few of the installed modules are ever imported, and Python compiles those when they are.
INSTALL := pip install --disable-pip-version-check --no-compile
# The tests' own channels and requests must not go to a proxy. They often wait for a daemon, so
# three processes keep two cores busy.
PYTEST = no_proxy="127.0.0.1,localhost$${no_proxy:+,$$no_proxy}" $(BIN)/pytest -n 3 --dist loadfile

.PHONY: demo test quick install tools s3-server lint stubs check-stubs

demo: $(VENV)/.runtime  ## Watch a daemon learn; ARGS="--data mnist" picks the data.
	$(BIN)/sedem demo $(ARGS)

test: install s3-server $(CLIENTS)/.installed
	$(PYTEST) $(ARGS)

quick: install  ## Only the tests that are not marked slow.
	$(PYTEST) -m 'not slow' $(ARGS)

install: $(VENV)/.installed

tools: s3-server $(CLIENTS)/.installed $(PROTOC)/.installed

s3-server: $(S3)/.installed

# An older pip shows no progress while it unpacks, which for torch takes minutes.
$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/$(INSTALL) 'pip>=25.1'
	$(if $(TORCH_INDEX),$(BIN)/$(INSTALL) --index-url '$(TORCH_INDEX)' torch torchvision)
	touch $@

$(VENV)/.runtime: pyproject.toml | $(VENV)/.created
	$(BIN)/$(INSTALL) --editable .
	touch $@

$(VENV)/.installed: pyproject.toml | $(VENV)/.created
	$(BIN)/$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.runtime

lint: install check-stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

stubs: $(PROTOC)/.installed  ## After a change to the .proto file.
	$(PROTOC)/bin/python -m grpc_tools.protoc -Isedem_client=proto/sedem \
		--python_out=$(STUBS) --pyi_out=$(STUBS) --grpc_python_out=$(STUBS) \
		sedem_client/v1/sedem.proto

check-stubs:
	rm -rf build/stubs && mkdir -p build/stubs
	$(MAKE) stubs STUBS=build/stubs
	diff -r -x __init__.py -x __pycache__ build/stubs/sedem_client/v1 client/sedem_client/v1

$(CLIENTS)/.installed: client/pyproject.toml $(wildcard client/sedem_client/*.py client/sedem_client/*/*.py)
	$(PYTHON) -m venv $(CLIENTS)
	$(CLIENTS)/bin/$(INSTALL) ./client 'tritonclient[grpc]'
	touch $@

$(S3)/.installed:
	$(PYTHON) -m venv $(S3)
	$(S3)/bin/$(INSTALL) 'moto[s3]>=5.1' flask-cors
	touch $@

$(PROTOC)/.installed:
	$(PYTHON) -m venv $(PROTOC)
	$(PROTOC)/bin/$(INSTALL) grpcio-tools==1.71.0
	touch $@
