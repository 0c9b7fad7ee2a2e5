"""Facts about an op that its OpDef does not state. Ask for one with `describe(op_type).has(...)`.

Those of stock ops are declared here, and those of an op that tfops adds beside its lowering.
"""

import enum
import fnmatch
import re


class Trait(enum.StrEnum):
    """A fact about an op, for `Editor.has`. Each member's value says what it means."""

    CONSTANT = "yields its attr `value`, which must be of its attr `dtype`"
    PLACEHOLDER = "is an input of its graph"
    HAS_DEFAULT = "is a placeholder that need not be fed"
    OLD_SHAPE_ATTR = "wrote an unknown rank as a scalar's shape, before GraphDef version 22"
    IDENTITY = "yields its inputs unchanged"
    INERT = "computes nothing and has no effect"
    DEBUG_PROBE = "is what TensorFlow's debuggers put after a node; it yields its input"
    WRONG_STATIC_SHAPE = "may get a wrong static shape from TensorFlow, so it has a rule"
    ASSERTION = "has one effect, to fail, so running it twice does no harm"

    VARIABLE = "is a variable, or a variable's handle"
    NAMED_RESOURCE = "finds its resource by `shared_name` alone, even an empty one"
    UNNAMED_RESOURCE = "refuses any `shared_name`"
    IN_PLACE = "writes to one of its inputs, although its OpDef calls it stateless"
    RANDOM = "draws random numbers, although its OpDef calls it stateless"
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
    ASSIGNS = "gives a variable a whole new value"
    FILLS_TABLE = "gives a lookup table its entries"
    MUTABLE_TABLE = "is the handle of a lookup table that runs may change"
    SAVES = "writes tensors to a checkpoint"
    RESTORES = "reads tensors from a checkpoint"
    PASSES_REFERENCE = "yields the reference that it is given"

    ONLY_READS = "has state, but changes nothing that another node could see"
    COMMUTES = "takes its two operands in either order, although its OpDef does not say so"
    BROADCASTS = "broadcasts its operands against each other, and works on each element alone"
    ELEMENTWISE = "works on each element alone, and all its operands have the result's shape"
    REDUCES = "reduces its first input over the axes in its second, and has the attr `keep_dims`"
    PRODUCT = "is a matrix product or a convolution"
    KEEPS_RANGE = "yields values that are little or no larger than those that it is given"
    NEEDS_FLOAT32 = "sums, squares or exponentiates, so that 16 bits are too few for its inputs"
    CUDNN_RECURRENCE = "is a recurrent layer that only cuDNN can run"
    RESHAPES = "yields the elements of its first input in their order, in another shape"
    BATCH_NORM = "normalises each channel by a mean and a variance, and then scales and shifts it"
    CONVOLUTION = "convolves its first input with a kernel, in groups if it has more channels"
    ONLY_FOR_GRADIENTS = "yields its input unchanged, and has a gradient of its own"
    CLAMPS = "yields the larger or the smaller of its operands"
    GATHERS = "takes slices of its first input, at the indices in its second"
    READS_SHAPE = "depends only on the shapes of its inputs"
    PER_RUN_STATE = "has state, but none that outlasts a run"
    NEVER_FOLDED = "depends on where it runs, or marks a quantisation that converters look for"

    CALL = "runs its function once"
    BRANCH = "runs the one of its functions that its first input chooses"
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
    Trait.DEBUG_PROBE: "CheckNumerics CheckNumericsV2 DebugIdentityV2 DebugIdentityV3",
    Trait.WRONG_STATIC_SHAPE: """
        AudioMicrofrontend DebugIdentity DebugIdentityV3 DebugNanCount FractionalAvgPool
        FractionalMaxPool MatrixDiagV2 MatrixDiagV3 RaggedCountSparseOutput
    """,
    Trait.ASSERTION: "Assert",
    Trait.VARIABLE: "VarHandleOp Variable VariableV2",
    Trait.NAMED_RESOURCE: """
        BoostedTreesEnsembleResourceHandleOp BoostedTreesQuantileStreamResourceHandleOp MutexV2
        StatsAggregatorHandleV2 SummaryWriter VarHandleOp
    """,
    Trait.UNNAMED_RESOURCE: "OneShotIterator",
    Trait.IN_PLACE: " ".join(WRITTEN_INPUTS),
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
    Trait.YIELDS_DATA: "IteratorGetNext IteratorGetNextSync QueueDequeue*",
    Trait.SUMMARY: """
        AudioSummary* HistogramSummary ImageSummary MergeSummary ScalarSummary TensorSummary*
        Write*Summary
    """,
    Trait.PYTHON_CALLBACK: "EagerPyFunc PyFunc PyFuncStateless",
    Trait.ASKS_IF_INITIALISED: "IsVariableInitialized VarIsInitializedOp",
    Trait.ASSIGNS: "Assign AssignVariableOp",
    Trait.FILLS_TABLE: "InitializeTable* LookupTableImport*",
    Trait.MUTABLE_TABLE: "Mutable*Table*V2",
    Trait.SAVES: "Save SaveSlices SaveV2",
    Trait.RESTORES: "RestoreV2",
    Trait.PASSES_REFERENCE: "RefIdentity",
    Trait.ONLY_READS: """
        HashTableV2 LookupTableFindV2 LookupTableSizeV2 MutableHashTableV2 RandomStandardNormal
        RandomUniform RandomUniformInt ReadVariableOp ResourceGather ResourceGatherNd
        TruncatedNormal VarHandleOp VarIsInitializedOp Variable VariableShape VariableV2
        _Arg
    """,
    Trait.COMMUTES: "Add Maximum Minimum",
    Trait.BROADCASTS: """
        Add AddV2 Atan2 Betainc Bitwise* ClipByValue Complex Div DivNoNan Equal FloorDiv FloorMod
        Greater GreaterEqual Igamma IgammaGradA Igammac LeftShift Less LessEqual LogicalAnd
        LogicalOr Maximum Minimum Mod Mul MulNoNan NextAfter NotEqual Polygamma Pow RealDiv
        RightShift SelectV2 SquaredDifference StringJoin Sub TruncateDiv TruncateMod Xdivy Xlog1py
        Xlogy Zeta
    """,
    Trait.ELEMENTWISE: """
        Abs Acos Acosh AddN Angle ApproximateEqual Asin Asinh Atan Atanh Bessel* Cast Ceil
        ComplexAbs Conj Cos Cosh Digamma Elu Erf Erfc Erfinv Exp Expm1 FakeQuantWithMinMaxArgs
        Floor Identity Imag Inv Invert IsFinite IsInf IsNan LeakyRelu Lgamma Log Log1p LogicalNot
        Ndtri Neg OnesLike Real Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh
        Softplus Softsign Sqrt Square Tan Tanh ZerosLike
    """,
    Trait.REDUCES: "All Any EuclideanNorm Max Mean Min Prod Sum",
    Trait.PRODUCT: """
        BatchMatMul* Conv Conv2D Conv2DBackpropInput* Conv3D Conv3DBackpropInput*
        DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput Einsum MatMul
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
    Trait.CUDNN_RECURRENCE: "CudnnRNN CudnnRNNV2 CudnnRNNV3",
    Trait.RESHAPES: "ExpandDims Reshape Squeeze",
    Trait.BATCH_NORM: "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    Trait.CONVOLUTION: "Conv2D Conv3D",
    Trait.ONLY_FOR_GRADIENTS: "PreventGradient Snapshot StopGradient",
    Trait.CLAMPS: "ClipByValue Maximum Minimum",
    Trait.GATHERS: "Gather GatherV2 ResourceGather",
    Trait.READS_SHAPE: "OnesLike Rank Shape ShapeN Size ZerosLike",
    Trait.PER_RUN_STATE: "Stack* TensorArray*",
    Trait.NEVER_FOLDED: """
        Dequantize DeviceIndex FakeParam FakeQuant* Quantize* Uniform*uantize* Xla*
    """,
    Trait.CALL: "PartitionedCall StatefulPartitionedCall",
    Trait.BRANCH: _BRANCH,
    Trait.LOOP: "StatelessWhile While",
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
_PATTERNS = {
    trait: re.compile("|".join(map(fnmatch.translate, globs.split())))
    for trait, globs in _STOCK_OPS.items()
}


def stock_traits(op_type: str) -> frozenset[Trait]:
    return frozenset(trait for trait, pattern in _PATTERNS.items() if pattern.match(op_type))
