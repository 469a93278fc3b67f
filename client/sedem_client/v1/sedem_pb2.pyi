from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DataType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DATA_TYPE_UNSPECIFIED: _ClassVar[DataType]
    DATA_TYPE_UINT8: _ClassVar[DataType]
    DATA_TYPE_INT64: _ClassVar[DataType]
    DATA_TYPE_FLOAT16: _ClassVar[DataType]
    DATA_TYPE_FLOAT32: _ClassVar[DataType]
    DATA_TYPE_FLOAT64: _ClassVar[DataType]
DATA_TYPE_UNSPECIFIED: DataType
DATA_TYPE_UINT8: DataType
DATA_TYPE_INT64: DataType
DATA_TYPE_FLOAT16: DataType
DATA_TYPE_FLOAT32: DataType
DATA_TYPE_FLOAT64: DataType

class Label(_message.Message):
    __slots__ = ("number", "text", "set")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    SET_FIELD_NUMBER: _ClassVar[int]
    number: int
    text: str
    set: LabelSet
    def __init__(self, number: _Optional[int] = ..., text: _Optional[str] = ..., set: _Optional[_Union[LabelSet, _Mapping]] = ...) -> None: ...

class LabelSet(_message.Message):
    __slots__ = ("labels",)
    LABELS_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.RepeatedCompositeFieldContainer[Label]
    def __init__(self, labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ...) -> None: ...

class Samples(_message.Message):
    __slots__ = ("tensor", "photos", "table", "texts", "reading")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    PHOTOS_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    READING_FIELD_NUMBER: _ClassVar[int]
    tensor: Tensor
    photos: Photos
    table: Table
    texts: Texts
    reading: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, tensor: _Optional[_Union[Tensor, _Mapping]] = ..., photos: _Optional[_Union[Photos, _Mapping]] = ..., table: _Optional[_Union[Table, _Mapping]] = ..., texts: _Optional[_Union[Texts, _Mapping]] = ..., reading: _Optional[_Iterable[str]] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("data_type", "shape", "data", "columns")
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    data_type: DataType
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    columns: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, data_type: _Optional[_Union[DataType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., columns: _Optional[_Iterable[str]] = ...) -> None: ...

class Photos(_message.Message):
    __slots__ = ("files",)
    FILES_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, files: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Texts(_message.Message):
    __slots__ = ("texts",)
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    texts: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, texts: _Optional[_Iterable[str]] = ...) -> None: ...

class Table(_message.Message):
    __slots__ = ("columns", "rows")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedScalarFieldContainer[str]
    rows: _containers.RepeatedCompositeFieldContainer[Row]
    def __init__(self, columns: _Optional[_Iterable[str]] = ..., rows: _Optional[_Iterable[_Union[Row, _Mapping]]] = ...) -> None: ...

class Row(_message.Message):
    __slots__ = ("cells",)
    CELLS_FIELD_NUMBER: _ClassVar[int]
    cells: _containers.RepeatedCompositeFieldContainer[Cell]
    def __init__(self, cells: _Optional[_Iterable[_Union[Cell, _Mapping]]] = ...) -> None: ...

class Cell(_message.Message):
    __slots__ = ("number", "category", "text", "photo", "embedding")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    number: float
    category: str
    text: str
    photo: bytes
    embedding: bytes
    def __init__(self, number: _Optional[float] = ..., category: _Optional[str] = ..., text: _Optional[str] = ..., photo: _Optional[bytes] = ..., embedding: _Optional[bytes] = ...) -> None: ...

class Origin(_message.Message):
    __slots__ = ("producer", "sequence", "spans", "keys", "marks")
    PRODUCER_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    SPANS_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    MARKS_FIELD_NUMBER: _ClassVar[int]
    producer: str
    sequence: int
    spans: _containers.RepeatedCompositeFieldContainer[Span]
    keys: _containers.RepeatedScalarFieldContainer[str]
    marks: Marks
    def __init__(self, producer: _Optional[str] = ..., sequence: _Optional[int] = ..., spans: _Optional[_Iterable[_Union[Span, _Mapping]]] = ..., keys: _Optional[_Iterable[str]] = ..., marks: _Optional[_Union[Marks, _Mapping]] = ...) -> None: ...

class Marks(_message.Message):
    __slots__ = ("file", "after", "digests", "erased")
    FILE_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    ERASED_FIELD_NUMBER: _ClassVar[int]
    file: str
    after: int
    digests: bytes
    erased: bool
    def __init__(self, file: _Optional[str] = ..., after: _Optional[int] = ..., digests: _Optional[bytes] = ..., erased: bool = ...) -> None: ...

class Span(_message.Message):
    __slots__ = ("source", "start", "end")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    source: str
    start: int
    end: int
    def __init__(self, source: _Optional[str] = ..., start: _Optional[int] = ..., end: _Optional[int] = ...) -> None: ...

class Edits(_message.Message):
    __slots__ = ("edited", "repeated", "unknown_ids", "sealed_ids", "checkpoints", "write", "outranked")
    EDITED_FIELD_NUMBER: _ClassVar[int]
    REPEATED_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_IDS_FIELD_NUMBER: _ClassVar[int]
    SEALED_IDS_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    WRITE_FIELD_NUMBER: _ClassVar[int]
    OUTRANKED_FIELD_NUMBER: _ClassVar[int]
    edited: int
    repeated: int
    unknown_ids: _containers.RepeatedScalarFieldContainer[str]
    sealed_ids: _containers.RepeatedScalarFieldContainer[str]
    checkpoints: _containers.RepeatedScalarFieldContainer[str]
    write: int
    outranked: int
    def __init__(self, edited: _Optional[int] = ..., repeated: _Optional[int] = ..., unknown_ids: _Optional[_Iterable[str]] = ..., sealed_ids: _Optional[_Iterable[str]] = ..., checkpoints: _Optional[_Iterable[str]] = ..., write: _Optional[int] = ..., outranked: _Optional[int] = ...) -> None: ...

class LearnRequest(_message.Message):
    __slots__ = ("model", "samples", "labels", "origin", "ids", "source", "as_of")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    model: str
    samples: Samples
    labels: _containers.RepeatedCompositeFieldContainer[Label]
    origin: Origin
    ids: _containers.RepeatedScalarFieldContainer[str]
    source: str
    as_of: int
    def __init__(self, model: _Optional[str] = ..., samples: _Optional[_Union[Samples, _Mapping]] = ..., labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., ids: _Optional[_Iterable[str]] = ..., source: _Optional[str] = ..., as_of: _Optional[int] = ...) -> None: ...

class LearnResponse(_message.Message):
    __slots__ = ("samples_seen", "duplicate", "new_columns", "edits")
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    NEW_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    samples_seen: int
    duplicate: bool
    new_columns: _containers.RepeatedScalarFieldContainer[str]
    edits: Edits
    def __init__(self, samples_seen: _Optional[int] = ..., duplicate: bool = ..., new_columns: _Optional[_Iterable[str]] = ..., edits: _Optional[_Union[Edits, _Mapping]] = ...) -> None: ...

class LearnStreamRequest(_message.Message):
    __slots__ = ("batch",)
    BATCH_FIELD_NUMBER: _ClassVar[int]
    batch: LearnRequest
    def __init__(self, batch: _Optional[_Union[LearnRequest, _Mapping]] = ...) -> None: ...

class LearnStreamResponse(_message.Message):
    __slots__ = ("receipt",)
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    receipt: LearnResponse
    def __init__(self, receipt: _Optional[_Union[LearnResponse, _Mapping]] = ...) -> None: ...

class DescribeLabelsRequest(_message.Message):
    __slots__ = ("model", "descriptions", "origin", "source")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTIONS_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    model: str
    descriptions: _containers.RepeatedCompositeFieldContainer[LabelDescription]
    origin: Origin
    source: str
    def __init__(self, model: _Optional[str] = ..., descriptions: _Optional[_Iterable[_Union[LabelDescription, _Mapping]]] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., source: _Optional[str] = ...) -> None: ...

class LabelDescription(_message.Message):
    __slots__ = ("label", "description")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    label: Label
    description: str
    def __init__(self, label: _Optional[_Union[Label, _Mapping]] = ..., description: _Optional[str] = ...) -> None: ...

class DescribeLabelsResponse(_message.Message):
    __slots__ = ("samples_seen", "duplicate", "edits")
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    samples_seen: int
    duplicate: bool
    edits: Edits
    def __init__(self, samples_seen: _Optional[int] = ..., duplicate: bool = ..., edits: _Optional[_Union[Edits, _Mapping]] = ...) -> None: ...

class PredictRequest(_message.Message):
    __slots__ = ("model", "samples", "top_k", "false_alarm_rate", "ids", "prior", "similar", "reasons", "target_accuracy")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    FALSE_ALARM_RATE_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    PRIOR_FIELD_NUMBER: _ClassVar[int]
    SIMILAR_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    TARGET_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    model: str
    samples: Samples
    top_k: int
    false_alarm_rate: float
    ids: _containers.RepeatedScalarFieldContainer[str]
    prior: str
    similar: int
    reasons: int
    target_accuracy: float
    def __init__(self, model: _Optional[str] = ..., samples: _Optional[_Union[Samples, _Mapping]] = ..., top_k: _Optional[int] = ..., false_alarm_rate: _Optional[float] = ..., ids: _Optional[_Iterable[str]] = ..., prior: _Optional[str] = ..., similar: _Optional[int] = ..., reasons: _Optional[int] = ..., target_accuracy: _Optional[float] = ...) -> None: ...

class PredictResponse(_message.Message):
    __slots__ = ("predictions",)
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    predictions: _containers.RepeatedCompositeFieldContainer[Prediction]
    def __init__(self, predictions: _Optional[_Iterable[_Union[Prediction, _Mapping]]] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("label", "confidence", "expert", "novelty", "unknown", "top", "similar", "reasons", "taught", "deferred")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    EXPERT_FIELD_NUMBER: _ClassVar[int]
    NOVELTY_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    SIMILAR_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    TAUGHT_FIELD_NUMBER: _ClassVar[int]
    DEFERRED_FIELD_NUMBER: _ClassVar[int]
    label: Label
    confidence: float
    expert: int
    novelty: float
    unknown: bool
    top: _containers.RepeatedCompositeFieldContainer[Candidate]
    similar: _containers.RepeatedCompositeFieldContainer[Similar]
    reasons: _containers.RepeatedCompositeFieldContainer[Reason]
    taught: bool
    deferred: bool
    def __init__(self, label: _Optional[_Union[Label, _Mapping]] = ..., confidence: _Optional[float] = ..., expert: _Optional[int] = ..., novelty: _Optional[float] = ..., unknown: bool = ..., top: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., similar: _Optional[_Iterable[_Union[Similar, _Mapping]]] = ..., reasons: _Optional[_Iterable[_Union[Reason, _Mapping]]] = ..., taught: bool = ..., deferred: bool = ...) -> None: ...

class Similar(_message.Message):
    __slots__ = ("id", "label", "similarity")
    ID_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_FIELD_NUMBER: _ClassVar[int]
    id: str
    label: Label
    similarity: float
    def __init__(self, id: _Optional[str] = ..., label: _Optional[_Union[Label, _Mapping]] = ..., similarity: _Optional[float] = ...) -> None: ...

class Reason(_message.Message):
    __slots__ = ("column", "weight", "value")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    column: str
    weight: float
    value: str
    def __init__(self, column: _Optional[str] = ..., weight: _Optional[float] = ..., value: _Optional[str] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ("label", "probability")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    label: Label
    probability: float
    def __init__(self, label: _Optional[_Union[Label, _Mapping]] = ..., probability: _Optional[float] = ...) -> None: ...

class PredictStreamRequest(_message.Message):
    __slots__ = ("batch",)
    BATCH_FIELD_NUMBER: _ClassVar[int]
    batch: PredictRequest
    def __init__(self, batch: _Optional[_Union[PredictRequest, _Mapping]] = ...) -> None: ...

class PredictStreamResponse(_message.Message):
    __slots__ = ("answers",)
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    answers: PredictResponse
    def __init__(self, answers: _Optional[_Union[PredictResponse, _Mapping]] = ...) -> None: ...

class FeedbackRequest(_message.Message):
    __slots__ = ("model", "ids", "labels", "origin", "source", "numbers", "teacher", "disputed", "as_of")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    TEACHER_FIELD_NUMBER: _ClassVar[int]
    DISPUTED_FIELD_NUMBER: _ClassVar[int]
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    model: str
    ids: _containers.RepeatedScalarFieldContainer[str]
    labels: _containers.RepeatedCompositeFieldContainer[Label]
    origin: Origin
    source: str
    numbers: _containers.RepeatedScalarFieldContainer[int]
    teacher: bool
    disputed: _containers.RepeatedScalarFieldContainer[str]
    as_of: int
    def __init__(self, model: _Optional[str] = ..., ids: _Optional[_Iterable[str]] = ..., labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., source: _Optional[str] = ..., numbers: _Optional[_Iterable[int]] = ..., teacher: bool = ..., disputed: _Optional[_Iterable[str]] = ..., as_of: _Optional[int] = ...) -> None: ...

class FeedbackResponse(_message.Message):
    __slots__ = ("samples_seen", "expired_ids", "duplicate", "edits")
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    EXPIRED_IDS_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    samples_seen: int
    expired_ids: _containers.RepeatedScalarFieldContainer[str]
    duplicate: bool
    edits: Edits
    def __init__(self, samples_seen: _Optional[int] = ..., expired_ids: _Optional[_Iterable[str]] = ..., duplicate: bool = ..., edits: _Optional[_Union[Edits, _Mapping]] = ...) -> None: ...

class ForgetRequest(_message.Message):
    __slots__ = ("model", "label", "origin", "erase", "wait", "source", "as_of")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    ERASE_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    model: str
    label: Label
    origin: Origin
    erase: bool
    wait: bool
    source: str
    as_of: int
    def __init__(self, model: _Optional[str] = ..., label: _Optional[_Union[Label, _Mapping]] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., erase: bool = ..., wait: bool = ..., source: _Optional[str] = ..., as_of: _Optional[int] = ...) -> None: ...

class ForgetResponse(_message.Message):
    __slots__ = ("samples_seen", "duplicate", "edits")
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    samples_seen: int
    duplicate: bool
    edits: Edits
    def __init__(self, samples_seen: _Optional[int] = ..., duplicate: bool = ..., edits: _Optional[_Union[Edits, _Mapping]] = ...) -> None: ...

class RelabelRequest(_message.Message):
    __slots__ = ("model", "ids", "labels", "origin", "wait", "source", "numbers", "as_of")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    model: str
    ids: _containers.RepeatedScalarFieldContainer[str]
    labels: _containers.RepeatedCompositeFieldContainer[Label]
    origin: Origin
    wait: bool
    source: str
    numbers: _containers.RepeatedScalarFieldContainer[int]
    as_of: int
    def __init__(self, model: _Optional[str] = ..., ids: _Optional[_Iterable[str]] = ..., labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., wait: bool = ..., source: _Optional[str] = ..., numbers: _Optional[_Iterable[int]] = ..., as_of: _Optional[int] = ...) -> None: ...

class RelabelResponse(_message.Message):
    __slots__ = ("samples_seen", "duplicate", "edits")
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    samples_seen: int
    duplicate: bool
    edits: Edits
    def __init__(self, samples_seen: _Optional[int] = ..., duplicate: bool = ..., edits: _Optional[_Union[Edits, _Mapping]] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("model", "ids", "origin", "wait", "numbers", "waiting", "by_key", "as_of")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    BY_KEY_FIELD_NUMBER: _ClassVar[int]
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    model: str
    ids: _containers.RepeatedScalarFieldContainer[str]
    origin: Origin
    wait: bool
    numbers: _containers.RepeatedScalarFieldContainer[int]
    waiting: bool
    by_key: bool
    as_of: int
    def __init__(self, model: _Optional[str] = ..., ids: _Optional[_Iterable[str]] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., wait: bool = ..., numbers: _Optional[_Iterable[int]] = ..., waiting: bool = ..., by_key: bool = ..., as_of: _Optional[int] = ...) -> None: ...

class DeleteResponse(_message.Message):
    __slots__ = ("samples_seen", "duplicate", "edits")
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    samples_seen: int
    duplicate: bool
    edits: Edits
    def __init__(self, samples_seen: _Optional[int] = ..., duplicate: bool = ..., edits: _Optional[_Union[Edits, _Mapping]] = ...) -> None: ...

class UndoRequest(_message.Message):
    __slots__ = ("model", "source", "origin", "wait", "force", "writes")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    model: str
    source: str
    origin: Origin
    wait: bool
    force: bool
    writes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, model: _Optional[str] = ..., source: _Optional[str] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., wait: bool = ..., force: bool = ..., writes: _Optional[_Iterable[int]] = ...) -> None: ...

class UndoResponse(_message.Message):
    __slots__ = ("samples_seen", "duplicate", "edits")
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    EDITS_FIELD_NUMBER: _ClassVar[int]
    samples_seen: int
    duplicate: bool
    edits: Edits
    def __init__(self, samples_seen: _Optional[int] = ..., duplicate: bool = ..., edits: _Optional[_Union[Edits, _Mapping]] = ...) -> None: ...

class RebuildRequest(_message.Message):
    __slots__ = ("model", "preset", "stem", "origin", "wait", "force", "text_stem")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PRESET_FIELD_NUMBER: _ClassVar[int]
    STEM_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    TEXT_STEM_FIELD_NUMBER: _ClassVar[int]
    model: str
    preset: str
    stem: str
    origin: Origin
    wait: bool
    force: bool
    text_stem: str
    def __init__(self, model: _Optional[str] = ..., preset: _Optional[str] = ..., stem: _Optional[str] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., wait: bool = ..., force: bool = ..., text_stem: _Optional[str] = ...) -> None: ...

class RebuildResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SetHistoryRequest(_message.Message):
    __slots__ = ("model", "capacity_bytes", "origin")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_BYTES_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    model: str
    capacity_bytes: int
    origin: Origin
    def __init__(self, model: _Optional[str] = ..., capacity_bytes: _Optional[int] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ...) -> None: ...

class SetHistoryResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Sample(_message.Message):
    __slots__ = ("id", "number", "label", "suggested", "confidence", "unknown", "input", "source", "written_at", "earlier_labels")
    ID_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    SUGGESTED_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_AT_FIELD_NUMBER: _ClassVar[int]
    EARLIER_LABELS_FIELD_NUMBER: _ClassVar[int]
    id: str
    number: int
    label: Label
    suggested: Label
    confidence: float
    unknown: bool
    input: Samples
    source: str
    written_at: float
    earlier_labels: _containers.RepeatedCompositeFieldContainer[Label]
    def __init__(self, id: _Optional[str] = ..., number: _Optional[int] = ..., label: _Optional[_Union[Label, _Mapping]] = ..., suggested: _Optional[_Union[Label, _Mapping]] = ..., confidence: _Optional[float] = ..., unknown: bool = ..., input: _Optional[_Union[Samples, _Mapping]] = ..., source: _Optional[str] = ..., written_at: _Optional[float] = ..., earlier_labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ...) -> None: ...

class ListSamplesRequest(_message.Message):
    __slots__ = ("model", "limit", "inputs", "label", "ids", "before", "source", "numbers", "contains")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    CONTAINS_FIELD_NUMBER: _ClassVar[int]
    model: str
    limit: int
    inputs: bool
    label: Label
    ids: _containers.RepeatedScalarFieldContainer[str]
    before: int
    source: str
    numbers: _containers.RepeatedScalarFieldContainer[int]
    contains: str
    def __init__(self, model: _Optional[str] = ..., limit: _Optional[int] = ..., inputs: bool = ..., label: _Optional[_Union[Label, _Mapping]] = ..., ids: _Optional[_Iterable[str]] = ..., before: _Optional[int] = ..., source: _Optional[str] = ..., numbers: _Optional[_Iterable[int]] = ..., contains: _Optional[str] = ...) -> None: ...

class ListSamplesResponse(_message.Message):
    __slots__ = ("samples",)
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    samples: _containers.RepeatedCompositeFieldContainer[Sample]
    def __init__(self, samples: _Optional[_Iterable[_Union[Sample, _Mapping]]] = ...) -> None: ...

class ListSourcesRequest(_message.Message):
    __slots__ = ("model", "limit")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    model: str
    limit: int
    def __init__(self, model: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class ListSourcesResponse(_message.Message):
    __slots__ = ("sources",)
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    sources: _containers.RepeatedCompositeFieldContainer[SourceInfo]
    def __init__(self, sources: _Optional[_Iterable[_Union[SourceInfo, _Mapping]]] = ...) -> None: ...

class SourceInfo(_message.Message):
    __slots__ = ("name", "writes", "samples", "label_edits", "first_at", "latest_at", "sealed")
    NAME_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    LABEL_EDITS_FIELD_NUMBER: _ClassVar[int]
    FIRST_AT_FIELD_NUMBER: _ClassVar[int]
    LATEST_AT_FIELD_NUMBER: _ClassVar[int]
    SEALED_FIELD_NUMBER: _ClassVar[int]
    name: str
    writes: int
    samples: int
    label_edits: int
    first_at: float
    latest_at: float
    sealed: bool
    def __init__(self, name: _Optional[str] = ..., writes: _Optional[int] = ..., samples: _Optional[int] = ..., label_edits: _Optional[int] = ..., first_at: _Optional[float] = ..., latest_at: _Optional[float] = ..., sealed: bool = ...) -> None: ...

class ListSuspectsRequest(_message.Message):
    __slots__ = ("model", "limit", "inputs")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    model: str
    limit: int
    inputs: bool
    def __init__(self, model: _Optional[str] = ..., limit: _Optional[int] = ..., inputs: bool = ...) -> None: ...

class ListSuspectsResponse(_message.Message):
    __slots__ = ("samples",)
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    samples: _containers.RepeatedCompositeFieldContainer[Sample]
    def __init__(self, samples: _Optional[_Iterable[_Union[Sample, _Mapping]]] = ...) -> None: ...

class ListForReviewRequest(_message.Message):
    __slots__ = ("model", "limit", "inputs", "ids")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    model: str
    limit: int
    inputs: bool
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, model: _Optional[str] = ..., limit: _Optional[int] = ..., inputs: bool = ..., ids: _Optional[_Iterable[str]] = ...) -> None: ...

class ListForReviewResponse(_message.Message):
    __slots__ = ("samples",)
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    samples: _containers.RepeatedCompositeFieldContainer[Sample]
    def __init__(self, samples: _Optional[_Iterable[_Union[Sample, _Mapping]]] = ...) -> None: ...

class ListOffsetsRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class ListOffsetsResponse(_message.Message):
    __slots__ = ("offsets",)
    class OffsetsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    offsets: _containers.ScalarMap[str, int]
    def __init__(self, offsets: _Optional[_Mapping[str, int]] = ...) -> None: ...

class ListMarksRequest(_message.Message):
    __slots__ = ("model", "start")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    model: str
    start: int
    def __init__(self, model: _Optional[str] = ..., start: _Optional[int] = ...) -> None: ...

class ListMarksResponse(_message.Message):
    __slots__ = ("writes", "file_producers")
    class FileProducersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    WRITES_FIELD_NUMBER: _ClassVar[int]
    FILE_PRODUCERS_FIELD_NUMBER: _ClassVar[int]
    writes: _containers.RepeatedCompositeFieldContainer[MarkedWrite]
    file_producers: _containers.ScalarMap[str, int]
    def __init__(self, writes: _Optional[_Iterable[_Union[MarkedWrite, _Mapping]]] = ..., file_producers: _Optional[_Mapping[str, int]] = ...) -> None: ...

class MarkedWrite(_message.Message):
    __slots__ = ("file", "source", "digests", "numbers")
    FILE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    file: str
    source: str
    digests: bytes
    numbers: bytes
    def __init__(self, file: _Optional[str] = ..., source: _Optional[str] = ..., digests: _Optional[bytes] = ..., numbers: _Optional[bytes] = ...) -> None: ...

class RenameRequest(_message.Message):
    __slots__ = ("model", "label", "new_label", "origin", "source", "as_of")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    NEW_LABEL_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    model: str
    label: Label
    new_label: Label
    origin: Origin
    source: str
    as_of: int
    def __init__(self, model: _Optional[str] = ..., label: _Optional[_Union[Label, _Mapping]] = ..., new_label: _Optional[_Union[Label, _Mapping]] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., source: _Optional[str] = ..., as_of: _Optional[int] = ...) -> None: ...

class RenameResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ("model", "target_accuracy")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TARGET_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    model: str
    target_accuracy: float
    def __init__(self, model: _Optional[str] = ..., target_accuracy: _Optional[float] = ...) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("device", "input", "samples_seen", "labels", "experts", "buffer_size", "buffer_capacity", "expansions", "expansion_signal", "expansion_threshold", "prequential_accuracy", "retained_accuracy", "worst_recall", "losses", "drifts", "events", "columns", "reading", "misfits", "prior", "memory_samples", "memory_bytes", "confidence_threshold", "coverage", "accuracy_curve", "history", "inputs", "missing", "cascade", "samples_scored", "multi_label", "micro_f1", "macro_f1", "confusions")
    class LossesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class DriftsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class MissingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    EXPERTS_FIELD_NUMBER: _ClassVar[int]
    BUFFER_SIZE_FIELD_NUMBER: _ClassVar[int]
    BUFFER_CAPACITY_FIELD_NUMBER: _ClassVar[int]
    EXPANSIONS_FIELD_NUMBER: _ClassVar[int]
    EXPANSION_SIGNAL_FIELD_NUMBER: _ClassVar[int]
    EXPANSION_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    PREQUENTIAL_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    RETAINED_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    WORST_RECALL_FIELD_NUMBER: _ClassVar[int]
    LOSSES_FIELD_NUMBER: _ClassVar[int]
    DRIFTS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    READING_FIELD_NUMBER: _ClassVar[int]
    MISFITS_FIELD_NUMBER: _ClassVar[int]
    PRIOR_FIELD_NUMBER: _ClassVar[int]
    MEMORY_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    COVERAGE_FIELD_NUMBER: _ClassVar[int]
    ACCURACY_CURVE_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    CASCADE_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_SCORED_FIELD_NUMBER: _ClassVar[int]
    MULTI_LABEL_FIELD_NUMBER: _ClassVar[int]
    MICRO_F1_FIELD_NUMBER: _ClassVar[int]
    MACRO_F1_FIELD_NUMBER: _ClassVar[int]
    CONFUSIONS_FIELD_NUMBER: _ClassVar[int]
    device: str
    input: str
    samples_seen: int
    labels: _containers.RepeatedCompositeFieldContainer[LabelStatus]
    experts: _containers.RepeatedCompositeFieldContainer[ExpertStatus]
    buffer_size: int
    buffer_capacity: int
    expansions: int
    expansion_signal: float
    expansion_threshold: float
    prequential_accuracy: float
    retained_accuracy: float
    worst_recall: float
    losses: _containers.ScalarMap[str, float]
    drifts: _containers.ScalarMap[str, int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    columns: _containers.RepeatedScalarFieldContainer[str]
    reading: _containers.RepeatedScalarFieldContainer[str]
    misfits: _containers.RepeatedScalarFieldContainer[str]
    prior: str
    memory_samples: int
    memory_bytes: int
    confidence_threshold: float
    coverage: float
    accuracy_curve: _containers.RepeatedCompositeFieldContainer[AccuracyPoint]
    history: HistoryStatus
    inputs: _containers.RepeatedCompositeFieldContainer[InputStatus]
    missing: _containers.ScalarMap[str, str]
    cascade: CascadeStatus
    samples_scored: int
    multi_label: bool
    micro_f1: float
    macro_f1: float
    confusions: _containers.RepeatedCompositeFieldContainer[Confusion]
    def __init__(self, device: _Optional[str] = ..., input: _Optional[str] = ..., samples_seen: _Optional[int] = ..., labels: _Optional[_Iterable[_Union[LabelStatus, _Mapping]]] = ..., experts: _Optional[_Iterable[_Union[ExpertStatus, _Mapping]]] = ..., buffer_size: _Optional[int] = ..., buffer_capacity: _Optional[int] = ..., expansions: _Optional[int] = ..., expansion_signal: _Optional[float] = ..., expansion_threshold: _Optional[float] = ..., prequential_accuracy: _Optional[float] = ..., retained_accuracy: _Optional[float] = ..., worst_recall: _Optional[float] = ..., losses: _Optional[_Mapping[str, float]] = ..., drifts: _Optional[_Mapping[str, int]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., columns: _Optional[_Iterable[str]] = ..., reading: _Optional[_Iterable[str]] = ..., misfits: _Optional[_Iterable[str]] = ..., prior: _Optional[str] = ..., memory_samples: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., confidence_threshold: _Optional[float] = ..., coverage: _Optional[float] = ..., accuracy_curve: _Optional[_Iterable[_Union[AccuracyPoint, _Mapping]]] = ..., history: _Optional[_Union[HistoryStatus, _Mapping]] = ..., inputs: _Optional[_Iterable[_Union[InputStatus, _Mapping]]] = ..., missing: _Optional[_Mapping[str, str]] = ..., cascade: _Optional[_Union[CascadeStatus, _Mapping]] = ..., samples_scored: _Optional[int] = ..., multi_label: bool = ..., micro_f1: _Optional[float] = ..., macro_f1: _Optional[float] = ..., confusions: _Optional[_Iterable[_Union[Confusion, _Mapping]]] = ...) -> None: ...

class Confusion(_message.Message):
    __slots__ = ("label", "answer", "count")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    label: Label
    answer: Label
    count: int
    def __init__(self, label: _Optional[_Union[Label, _Mapping]] = ..., answer: _Optional[_Union[Label, _Mapping]] = ..., count: _Optional[int] = ...) -> None: ...

class CascadeStatus(_message.Message):
    __slots__ = ("target_accuracy", "answered", "deferred", "share_answered", "audits", "agreement", "agreement_low", "agreement_high", "is_teacher_inconsistent", "note")
    TARGET_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    ANSWERED_FIELD_NUMBER: _ClassVar[int]
    DEFERRED_FIELD_NUMBER: _ClassVar[int]
    SHARE_ANSWERED_FIELD_NUMBER: _ClassVar[int]
    AUDITS_FIELD_NUMBER: _ClassVar[int]
    AGREEMENT_FIELD_NUMBER: _ClassVar[int]
    AGREEMENT_LOW_FIELD_NUMBER: _ClassVar[int]
    AGREEMENT_HIGH_FIELD_NUMBER: _ClassVar[int]
    IS_TEACHER_INCONSISTENT_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    target_accuracy: float
    answered: int
    deferred: int
    share_answered: float
    audits: int
    agreement: float
    agreement_low: float
    agreement_high: float
    is_teacher_inconsistent: bool
    note: str
    def __init__(self, target_accuracy: _Optional[float] = ..., answered: _Optional[int] = ..., deferred: _Optional[int] = ..., share_answered: _Optional[float] = ..., audits: _Optional[int] = ..., agreement: _Optional[float] = ..., agreement_low: _Optional[float] = ..., agreement_high: _Optional[float] = ..., is_teacher_inconsistent: bool = ..., note: _Optional[str] = ...) -> None: ...

class InputStatus(_message.Message):
    __slots__ = ("name", "kind")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ...) -> None: ...

class AccuracyPoint(_message.Message):
    __slots__ = ("at", "prequential_accuracy", "retained_accuracy")
    AT_FIELD_NUMBER: _ClassVar[int]
    PREQUENTIAL_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    RETAINED_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    at: int
    prequential_accuracy: float
    retained_accuracy: float
    def __init__(self, at: _Optional[int] = ..., prequential_accuracy: _Optional[float] = ..., retained_accuracy: _Optional[float] = ...) -> None: ...

class HistoryStatus(_message.Message):
    __slots__ = ("capacity_bytes", "size_bytes", "samples", "sealed_samples", "rebuilding", "error", "exact_through", "latest_write")
    CAPACITY_BYTES_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SEALED_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    REBUILDING_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    EXACT_THROUGH_FIELD_NUMBER: _ClassVar[int]
    LATEST_WRITE_FIELD_NUMBER: _ClassVar[int]
    capacity_bytes: int
    size_bytes: int
    samples: int
    sealed_samples: int
    rebuilding: bool
    error: str
    exact_through: int
    latest_write: int
    def __init__(self, capacity_bytes: _Optional[int] = ..., size_bytes: _Optional[int] = ..., samples: _Optional[int] = ..., sealed_samples: _Optional[int] = ..., rebuilding: bool = ..., error: _Optional[str] = ..., exact_through: _Optional[int] = ..., latest_write: _Optional[int] = ...) -> None: ...

class LabelStatus(_message.Message):
    __slots__ = ("label", "count", "recall", "precision", "recall_count", "precision_count", "threshold")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    RECALL_COUNT_FIELD_NUMBER: _ClassVar[int]
    PRECISION_COUNT_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    label: Label
    count: int
    recall: float
    precision: float
    recall_count: int
    precision_count: int
    threshold: float
    def __init__(self, label: _Optional[_Union[Label, _Mapping]] = ..., count: _Optional[int] = ..., recall: _Optional[float] = ..., precision: _Optional[float] = ..., recall_count: _Optional[int] = ..., precision_count: _Optional[int] = ..., threshold: _Optional[float] = ...) -> None: ...

class ExpertStatus(_message.Message):
    __slots__ = ("id", "labels", "born_at", "samples", "parameters", "frozen")
    ID_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    BORN_AT_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    FROZEN_FIELD_NUMBER: _ClassVar[int]
    id: int
    labels: _containers.RepeatedCompositeFieldContainer[Label]
    born_at: int
    samples: int
    parameters: int
    frozen: bool
    def __init__(self, id: _Optional[int] = ..., labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ..., born_at: _Optional[int] = ..., samples: _Optional[int] = ..., parameters: _Optional[int] = ..., frozen: bool = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("kind", "at", "expert", "label")
    KIND_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    EXPERT_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    kind: str
    at: int
    expert: int
    label: Label
    def __init__(self, kind: _Optional[str] = ..., at: _Optional[int] = ..., expert: _Optional[int] = ..., label: _Optional[_Union[Label, _Mapping]] = ...) -> None: ...

class CreateModelRequest(_message.Message):
    __slots__ = ("model", "preset", "stem", "prior", "text_stem", "multi_label")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PRESET_FIELD_NUMBER: _ClassVar[int]
    STEM_FIELD_NUMBER: _ClassVar[int]
    PRIOR_FIELD_NUMBER: _ClassVar[int]
    TEXT_STEM_FIELD_NUMBER: _ClassVar[int]
    MULTI_LABEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    preset: str
    stem: str
    prior: str
    text_stem: str
    multi_label: bool
    def __init__(self, model: _Optional[str] = ..., preset: _Optional[str] = ..., stem: _Optional[str] = ..., prior: _Optional[str] = ..., text_stem: _Optional[str] = ..., multi_label: bool = ...) -> None: ...

class CreateModelResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models", "daemon_id")
    MODELS_FIELD_NUMBER: _ClassVar[int]
    DAEMON_ID_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[ModelInfo]
    daemon_id: str
    def __init__(self, models: _Optional[_Iterable[_Union[ModelInfo, _Mapping]]] = ..., daemon_id: _Optional[str] = ...) -> None: ...

class ModelInfo(_message.Message):
    __slots__ = ("name", "stem", "samples_seen", "error", "snapshot_version", "samples_held", "loaded")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STEM_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_HELD_FIELD_NUMBER: _ClassVar[int]
    LOADED_FIELD_NUMBER: _ClassVar[int]
    name: str
    stem: str
    samples_seen: int
    error: str
    snapshot_version: int
    samples_held: int
    loaded: bool
    def __init__(self, name: _Optional[str] = ..., stem: _Optional[str] = ..., samples_seen: _Optional[int] = ..., error: _Optional[str] = ..., snapshot_version: _Optional[int] = ..., samples_held: _Optional[int] = ..., loaded: bool = ...) -> None: ...

class DeleteModelRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class DeleteModelResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CheckpointInfo(_message.Message):
    __slots__ = ("name", "samples_seen", "size_bytes", "created_at")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_SEEN_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    name: str
    samples_seen: int
    size_bytes: int
    created_at: float
    def __init__(self, name: _Optional[str] = ..., samples_seen: _Optional[int] = ..., size_bytes: _Optional[int] = ..., created_at: _Optional[float] = ...) -> None: ...

class CreateCheckpointRequest(_message.Message):
    __slots__ = ("model", "name")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    model: str
    name: str
    def __init__(self, model: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class CreateCheckpointResponse(_message.Message):
    __slots__ = ("checkpoint",)
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    checkpoint: CheckpointInfo
    def __init__(self, checkpoint: _Optional[_Union[CheckpointInfo, _Mapping]] = ...) -> None: ...

class ListCheckpointsRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class ListCheckpointsResponse(_message.Message):
    __slots__ = ("checkpoints",)
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    checkpoints: _containers.RepeatedCompositeFieldContainer[CheckpointInfo]
    def __init__(self, checkpoints: _Optional[_Iterable[_Union[CheckpointInfo, _Mapping]]] = ...) -> None: ...

class DeleteCheckpointRequest(_message.Message):
    __slots__ = ("model", "name")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    model: str
    name: str
    def __init__(self, model: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class DeleteCheckpointResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RollbackRequest(_message.Message):
    __slots__ = ("model", "name", "origin", "force")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    model: str
    name: str
    origin: Origin
    force: bool
    def __init__(self, model: _Optional[str] = ..., name: _Optional[str] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., force: bool = ...) -> None: ...

class RollbackResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ExportCheckpointRequest(_message.Message):
    __slots__ = ("model", "name", "with_encoders")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    WITH_ENCODERS_FIELD_NUMBER: _ClassVar[int]
    model: str
    name: str
    with_encoders: bool
    def __init__(self, model: _Optional[str] = ..., name: _Optional[str] = ..., with_encoders: bool = ...) -> None: ...

class ExportCheckpointResponse(_message.Message):
    __slots__ = ("chunk",)
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    def __init__(self, chunk: _Optional[bytes] = ...) -> None: ...

class ImportCheckpointRequest(_message.Message):
    __slots__ = ("model", "name", "chunk")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    model: str
    name: str
    chunk: bytes
    def __init__(self, model: _Optional[str] = ..., name: _Optional[str] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class ImportCheckpointResponse(_message.Message):
    __slots__ = ("checkpoint",)
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    checkpoint: CheckpointInfo
    def __init__(self, checkpoint: _Optional[_Union[CheckpointInfo, _Mapping]] = ...) -> None: ...
