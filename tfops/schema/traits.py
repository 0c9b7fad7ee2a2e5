"""Facts about an op that its OpDef does not state. Ask for one with `describe(op_type).has(...)`.

Those of stock ops are declared here, and those of an op that tfops adds beside its lowering.
"""

import enum
import fnmatch
import re

from tfops.schema.protos import OpDef


class Trait(enum.StrEnum):
    """A fact about an op, for `Editor.has`. Each member's value says what it means.

    A trait is true of every op of `tfops.ops` that its value describes. `COMMUTATIVE` and `RANDOM`
    also follow from the definition of a custom op. `COMMUTES` is another name for the first.
    """

    CONSTANT = "yields its attr `value`, which must be of its attr `dtype`"
    PLACEHOLDER = "is an input of its graph"
    HAS_DEFAULT = "is a placeholder that need not be fed"
    OLD_SHAPE_ATTR = "wrote an unknown rank as a scalar's shape, before GraphDef version 22"
    IDENTITY = "yields its inputs unchanged, and has no other purpose, for gradients or otherwise"
    INERT = "is a constant, a NoOp or an Identity, which compute nothing and have no effect"
    DEBUG_PROBE = "is what TensorFlow's debuggers put after a node; it yields its input"
    WRONG_STATIC_SHAPE = "may get a wrong static shape from TensorFlow, so it has a rule"
    ASSERTION = "has no output and one effect, to fail, so running it twice does no harm"

    VARIABLE = "is a variable that outlasts a run, or the handle of one"
    TYPED_LIKE_VARIABLE = "takes handles of variables, whose dtype its attr `T` or `dtype` must be"
    TYPED_LIKE_ACCUMULATOR = "takes a gradient accumulator, whose dtype its attr `dtype` must be"
    ACCUMULATOR = "makes a gradient accumulator"
    EXPORTS_TABLE = "yields all the keys and values of a lookup table"
    NAMED_RESOURCE = "finds its resource by `shared_name` alone, even an empty one"
    UNNAMED_RESOURCE = "refuses any `shared_name`"
    IN_PLACE = "writes to one of its inputs, although its OpDef calls it stateless"
    RANDOM = "draws random numbers that its inputs do not determine"
    USES_NETWORK = "opens sockets"
    WRITES_FILES = "writes files; one in PATH_ATTRS does so only if that attr names a place"
    READS_FILES = "reads files; one in PATH_ATTRS does so only if that attr names a place"
    ENDS_PROCESS = "ends the process that runs it"
    MAY_BLOCK = "may wait without end for another node, thread or process"
    ANONYMOUS_RESOURCE = "makes a new resource each time that it runs"
    UPDATES_VARIABLE = "is a step of an optimiser"
    YIELDS_DATA = "takes the next element from a dataset or a queue"
    SUMMARY = "makes a record for TensorBoard"
    PYTHON_CALLBACK = "calls Python code of the process that built it"
    ASKS_IF_INITIALISED = "tells whether a variable has a value"
    ASSIGNS = "gives a variable a whole new value, which is its second input"
    FILLS_TABLE = "gives a lookup table all its entries at once"
    MUTABLE_TABLE = "is the handle of a lookup table that runs may change"
    SAVES = "writes tensors to a checkpoint"
    RESTORES = "reads tensors from a checkpoint"
    PASSES_REFERENCE = "yields the reference that it is given, and has no other purpose"

    ONLY_READS = "has state, but changes nothing that another node could see"
    COMMUTATIVE = COMMUTES = "gives the same for its operands in any order, but for joining strings"
    BROADCASTS = "broadcasts its operands against each other, and works on each element alone"
    ELEMENTWISE = "works on each element alone, and all its operands have the result's shape"
    REDUCES = "reduces its first input over the axes in its second, and has the attr `keep_dims`"
    PRODUCT = "is a matrix product or a convolution on a regular grid, of plain dense tensors"
    KEEPS_RANGE = "follows a product into 16 bits in `cast_floats`, since it cannot overflow"
    NEEDS_FLOAT32 = "keeps its inputs float32 in `cast_floats`, as sums and exponentials do"
    CUDNN = "is one of cuDNN's recurrent layers, their gradients, or a helper for their weights"
    CUDNN_RECURRENCE = "is a recurrent layer that only cuDNN can run"
    RESHAPES = "yields only the elements of its first input in their order, in another shape"
    BATCH_NORM = "normalises each channel of floats by a mean and a variance, scales and shifts it"
    CONVOLUTION = "is a PRODUCT that convolves its first input with a kernel"
    ONLY_FOR_GRADIENTS = "yields its input unchanged, and has a gradient of its own"
    CLAMPS = "yields the larger or the smaller of its operands"
    CHOOSES = "ranks floats, or holds them to thresholds, so a tiny change can alter its result"
    GATHERS = "takes slices of a tensor or variable, its first input, at the indices in its second"
    READS_SHAPE = "has inputs, and depends only on their shapes"
    PER_RUN_STATE = "has state, but none that outlasts a run"
    NEVER_FOLDED = "depends on where it runs, or marks a quantisation that converters look for"

    CALL = "runs its function `f` once, here, on all its inputs"
    BRANCH = "runs the one of its functions that its first input chooses, on all its other inputs"
    LOOP = "runs its `body` for as long as its `cond` holds"
    YIELDS_RECORDS = "is a dataset of the records in files, each a scalar string"
    DERIVES_OUTPUT_DTYPES = "may leave its list of output dtypes to the functions that it calls"

    OLD_CONTROL_FLOW = "is part of a TensorFlow 1 loop or branch"
    ENTER = "takes a tensor into a TensorFlow 1 loop"
    LOOP_TEST = "says whether a TensorFlow 1 loop goes on"
    EXIT = "takes a tensor out of a TensorFlow 1 loop"
    SWITCH = "sends a tensor down one of two branches"
    MERGE = "joins two branches, or a loop's first value with its later ones"
    BACK_EDGE = "hands a value to the next turn of a TensorFlow 1 loop"


_ENTER, _SWITCH, _MERGE = "Enter RefEnter", "Switch RefSwitch", "Merge RefMerge"
_BACK_EDGE, _BRANCH = "NextIteration RefNextIteration", "Case If StatelessCase StatelessIf"

# The input that each in-place op writes to.
WRITTEN_INPUTS = {
    **dict.fromkeys(["InplaceAdd", "InplaceSub", "InplaceUpdate"], "x"),
    **dict.fromkeys(["SdcaOptimizer", "SdcaOptimizerV2"], "example_state_data"),
}

# The dtype of the positions at which an op samples its data, whose dtype is `T`.
POSITIONS_ATTR = "Tpositions"

# The traits of the ops that reach outside the process. No pass runs such an op.
OUTSIDE = (Trait.WRITES_FILES, Trait.READS_FILES, Trait.USES_NETWORK, Trait.ENDS_PROCESS)

_DEBUG_WRITERS = "DebugIdentity DebugIdentityV2 DebugIdentityV3 DebugNanCount DebugNumericSummary"
# For the ops that touch files only on request: the attr that asks for it, and a regular expression
# for the values that do not. A debug URL may also name a socket.
PATH_ATTRS = {
    **dict.fromkeys(_DEBUG_WRITERS.split(), ("debug_urls", rb"")),
    **dict.fromkeys(
        ["DecodeProtoV2", "EncodeProto"], ("descriptor_source", rb"(?s)|local://|bytes://.*")
    ),
    "FixedUnigramCandidateSampler": ("vocab_file", rb""),
    "PrintV2": ("output_stream", rb"stdout|stderr|log\(\w+\)"),
}

# Op names or globs, separated by spaces.
_STOCK_OPS = {
    Trait.CONSTANT: "Const HostConst",
    Trait.PLACEHOLDER: "Placeholder PlaceholderV2 PlaceholderWithDefault",
    Trait.HAS_DEFAULT: "PlaceholderWithDefault",
    Trait.OLD_SHAPE_ATTR: "Placeholder",
    Trait.IDENTITY: "Identity IdentityN",
    Trait.INERT: "Const HostConst Identity NoOp",
    Trait.DEBUG_PROBE: "CheckNumerics CheckNumericsV2 DebugIdentity*",
    Trait.WRONG_STATIC_SHAPE: """
        AudioMicrofrontend DebugIdentity DebugIdentityV3 DebugNanCount FractionalAvgPool
        FractionalMaxPool MatrixDiagV2 MatrixDiagV3 RaggedCountSparseOutput
    """,
    Trait.ASSERTION: "Assert",
    Trait.VARIABLE: "VarHandleOp Variable VariableV2",
    Trait.TYPED_LIKE_VARIABLE: """
        Assign*VariableOp AssignVariableXlaConcatND ReadVariableOp ReadVariableXlaSplitND
        ResourceApply* ResourceCountUpTo ResourceGather* ResourceScatter* ResourceSparseApply*
        ResourceStridedSliceAssign
    """,
    Trait.TYPED_LIKE_ACCUMULATOR: "*AccumulatorApplyGradient *AccumulatorTakeGradient",
    Trait.ACCUMULATOR: "*ConditionalAccumulator",
    Trait.EXPORTS_TABLE: "LookupTableExport*",
    Trait.NAMED_RESOURCE: """
        BoostedTreesEnsembleResourceHandleOp BoostedTreesQuantileStreamResourceHandleOp MutexV2
        StatsAggregatorHandleV2 SummaryWriter VarHandleOp
    """,
    Trait.UNNAMED_RESOURCE: "OneShotIterator",
    Trait.IN_PLACE: " ".join(WRITTEN_INPUTS),
    # The other seeded ops are found by their definitions.
    Trait.RANDOM: """
        FractionalAvgPool FractionalMaxPool NonDeterministicInts StatefulRandom*
        StatefulStandardNormal* StatefulTruncatedNormal StatefulUniform*
    """,
    Trait.USES_NETWORK: "*Rpc* *DataService* RegisterDataset* DistributedSave *CheckPreemption",
    Trait.WRITES_FILES: f"""
        {_DEBUG_WRITERS} CacheDataset* CalibrationStatisticsSaver CreateSummary*Writer
        *DatasetToTFRecord DistributedSave DumpTensor MergeV2Checkpoints PrintV2 Save SaveDataset*
        SaveSlices SaveV2 SnapshotDataset SnapshotDatasetV2 WriteFile Write*Summary ImportEvent
        CloseSummaryWriter FlushSummaryWriter StatsAggregatorSetSummaryWriter
    """,
    Trait.READS_FILES: """
        *CSVDataset* DecodeProtoV2 DTensorRestoreV2 EncodeProto FixedLengthRecordDataset*
        FixedUnigramCandidateSampler GenerateVocabRemapping ImmutableConst
        InitializeTableFromTextFile* ListSnapshotChunksDataset *LMDBDataset LoadAndRemapMatrix
        LoadDataset *MatchingFiles* ReaderRead* ReadFile RecordInput Restore RestoreSlice RestoreV2
        Skipgram SnapshotChunkDataset SnapshotDatasetReader *SqlDataset TextLineDataset
        TFRecordDataset*
    """,
    Trait.ENDS_PROCESS: "Abort",
    Trait.MAY_BLOCK: """
        *AccumulatorTakeGradient BarrierTakeMany Collective* *MapPeek *MapStage *MapUnstage*
        MultiDeviceIteratorGetNextFromShard MutexLock QueueDequeue* QueueEnqueue* ReaderRead* Recv
        _HostRecv _Recv *Sleep* Stage StagePeek Unbatch Unstage
    """,
    Trait.ANONYMOUS_RESOURCE: "Anonymous*",
    Trait.UPDATES_VARIABLE: "Apply* ResourceApply* ResourceSparseApply* SparseApply*",
    Trait.YIELDS_DATA: "IteratorGetNext* MultiDeviceIteratorGetNextFromShard QueueDequeue*",
    Trait.SUMMARY: """
        AudioSummary* HistogramSummary ImageSummary MergeSummary ScalarSummary TensorSummary*
        StatsAggregatorSummary ExperimentalStatsAggregatorSummary Write*Summary
    """,
    Trait.PYTHON_CALLBACK: "EagerPyFunc PyFunc PyFuncStateless",
    Trait.ASKS_IF_INITIALISED: "IsVariableInitialized VarIsInitializedOp",
    Trait.ASSIGNS: "Assign AssignVariableOp",
    Trait.FILLS_TABLE: "InitializeTable* LookupTableImport*",
    Trait.MUTABLE_TABLE: "AnonymousMutable*Table* Mutable*Table*",
    Trait.SAVES: "Save SaveSlices SaveV2",
    Trait.RESTORES: "DTensorRestoreV2 Restore RestoreSlice RestoreV2",
    Trait.PASSES_REFERENCE: "RefIdentity",
    Trait.ONLY_READS: """
        AllCandidateSampler Empty FractionalAvgPool FractionalMaxPool HashTable HashTableV2
        IsVariableInitialized LogUniformCandidateSampler LookupTableExport* LookupTableFind*
        LookupTableSize* Multinomial Mutable*Table* NonDeterministicInts
        ParameterizedTruncatedNormal QueueIsClosed* QueueSize* RandomGamma RandomPoisson*
        RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt ReadVariableOp
        ReadVariableXlaSplitND ResourceGather ResourceGatherNd SampleDistortedBoundingBox* Timestamp
        TruncatedNormal UniformCandidateSampler VarHandleOp VarIsInitializedOp Variable
        VariableShape VariableV2 _Arg
    """,
    Trait.COMMUTATIVE: "Add Maximum Minimum",  # and those whose definitions say so
    Trait.BROADCASTS: """
        Add AddV2 Atan2 Betainc Bitwise* ClipByValue Complex Div DivNoNan Equal FloorDiv FloorMod
        Greater GreaterEqual Igamma IgammaGradA Igammac LeftShift Less LessEqual LogicalAnd
        LogicalOr Maximum Minimum Mod Mul MulNoNan NextAfter NotEqual Polygamma Pow RandomGammaGrad
        RealDiv RightShift SelectV2 SquaredDifference StringJoin Sub TruncateDiv TruncateMod Xdivy
        Xlog1py Xlogy Zeta
    """,
    Trait.ELEMENTWISE: """
        Abs AccumulateNV2 Acos Acosh AddN Angle ApproximateEqual AsString Asin Asinh Atan Atanh
        Bessel* Bucketize Cast Ceil CheckNumerics* ComplexAbs Conj Cos Cosh DataFormatDimMap Dawsn
        DecodeBase64 DecodeCompressed DecodeJSONExample DeepCopy Digamma Elu EluGrad EncodeBase64
        Erf Erfc Erfinv Exp Expint Expm1 FakeQuantWithMinMaxArgs* Floor Fresnel* GuaranteeConst
        Identity Imag Inv InvGrad Invert IsFinite IsInf IsNan LeakyRelu* Lgamma Log Log1p LogicalNot
        Ndtri Neg OnesLike PopulationCount PreventGradient Real Reciprocal* Relu Relu6 Relu6Grad
        ReluGrad Rint Round Rsqrt* Selu* Sigmoid* Sign Sin Sinh Snapshot Softplus* Softsign* Spence
        Sqrt* Square StaticRegex* StopGradient StringLength StringLower StringStrip StringToHash*
        StringToNumber StringUpper Tan Tanh* UnicodeScript UnicodeTranscode ZerosLike
    """,
    Trait.REDUCES: "All Any EuclideanNorm Max Mean Min Prod ReduceJoin Sum",
    Trait.PRODUCT: """
        BatchMatMul* Conv Conv2D* Conv3D* DepthwiseConv2dNative* Einsum Fused*Conv2D MatMul
        SparseMatMul XlaConv XlaConvV2 XlaDot* XlaEinsum
    """,
    Trait.KEEPS_RANGE: """
        Abs BatchToSpaceND BiasAdd ClipByValue ConcatV2 DepthToSpace Elu ExpandDims Gather GatherNd
        GatherV2 Identity LeakyRelu Max MaxPool MaxPool3D MaxPoolV2 Maximum Min Minimum MirrorPad
        Neg Pack Pad PadV2 Relu Relu6 Reshape ResizeNearestNeighbor ReverseV2 Sigmoid Slice
        SpaceToBatchND SpaceToDepth Split SplitV Squeeze StridedSlice Tanh Tile Transpose Unpack
    """,
    Trait.NEEDS_FLOAT32: """
        AvgPool AvgPool3D Cumprod Cumsum EuclideanNorm Exp Expm1 FusedBatchNorm* L2Loss Log Log1p
        LogSoftmax LRN Mean Pow Prod Range Rsqrt Softmax Sqrt Square SquaredDifference Sum
    """,
    Trait.CUDNN: "CudnnRNN*",
    Trait.CUDNN_RECURRENCE: "CudnnRNN CudnnRNNV2 CudnnRNNV3",
    Trait.RESHAPES: "ExpandDims Reshape Squeeze",
    Trait.BATCH_NORM: "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    Trait.CONVOLUTION: "Conv Conv2D Conv3D DepthwiseConv2dNative Fused*Conv2D XlaConv XlaConvV2",
    Trait.ONLY_FOR_GRADIENTS: "PreventGradient Snapshot StopGradient",
    Trait.CLAMPS: "ClipByValue Maximum Minimum",
    Trait.CHOOSES: """
        ApproxTopK ArgMax ArgMin Bucketize Ceil Floor Greater GreaterEqual InTopK* Less LessEqual
        *NonMaxSuppression* Rint Round Sign TopK*
    """,
    Trait.GATHERS: "Gather GatherNd GatherV2 ResourceGather ResourceGatherNd",
    Trait.READS_SHAPE: "OnesLike Rank Shape ShapeN Size VariableShape ZerosLike",
    Trait.PER_RUN_STATE: "*TemporaryVariable Stack* TensorArray*",
    Trait.NEVER_FOLDED: """
        Dequantize DeviceIndex FakeParam FakeQuant* Quantize* Requantize* Uniform*uantize* Xla*
    """,
    Trait.CALL: "PartitionedCall StatefulPartitionedCall",
    Trait.BRANCH: f"{_BRANCH} XlaIf",
    Trait.LOOP: "StatelessWhile While XlaWhile",
    Trait.DERIVES_OUTPUT_DTYPES: _BRANCH,
    Trait.YIELDS_RECORDS: "FixedLengthRecordDataset* TextLineDataset TFRecordDataset*",
    Trait.OLD_CONTROL_FLOW: f"{_ENTER} {_SWITCH} {_MERGE} {_BACK_EDGE} Exit RefExit LoopCond",
    Trait.ENTER: _ENTER,
    Trait.LOOP_TEST: "LoopCond",
    Trait.EXIT: "Exit RefExit",
    Trait.SWITCH: _SWITCH,
    Trait.MERGE: _MERGE,
    Trait.BACK_EDGE: _BACK_EDGE,
}
# These have the attrs `seed` and `seed2`, and draw nothing.
_UNUSED_SEEDS = re.compile(r"ComputeAccidentalHits|CudnnRNN(Backprop|Canon|Params).*|Snapshot.*")
_PATTERNS = {
    trait: re.compile("|".join(map(fnmatch.translate, globs.split())))
    for trait, globs in _STOCK_OPS.items()
}


def stock_traits(op_type: str) -> frozenset[Trait]:
    return frozenset(trait for trait, pattern in _PATTERNS.items() if pattern.match(op_type))


def defined_traits(definition: OpDef) -> frozenset[Trait]:
    """Those that follow from an op's definition."""
    attrs = {attr.name for attr in definition.attr}
    is_seeded = {"seed", "seed2"} <= attrs and not _UNUSED_SEEDS.fullmatch(definition.name)
    found = {Trait.COMMUTATIVE: definition.is_commutative, Trait.RANDOM: is_seeded}
    return frozenset(trait for trait, is_true in found.items() if is_true)
