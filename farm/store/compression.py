"""Compression for records that are too short to compress well on their own.

Deflate is given a dictionary of the words that such records usually have. Stored records can be
read only with the very same dictionary, so it must never change. A better one needs a new mark.
"""

import zlib

from farm.records.errors import StoreError

_MARK = b"\x01"  # Neither JSON nor a zlib stream begins with it.
_RAW_DEFLATE = -15
DICTIONARY = (
    # Operator profiles.
    b'"RESHAPE","CONCATENATION","STRIDED_SLICE","TRANSPOSE","LOGISTIC","MUL","PAD","MEAN",'
    b'"MAX_POOL_2D","AVERAGE_POOL_2D","RESIZE_BILINEAR","DEQUANTIZE","QUANTIZE","SOFTMAX",'
    b'"FULLY_CONNECTED","ADD","CONV_2D","DEPTHWISE_CONV_2D","TfLiteXNNPackDelegate",'
    b'"TfLiteGpuDelegateV2","TfLiteNnapiDelegate","Fully Connected (NC, F32) GEMM",'
    b'"Convolution (NHWC, F32) IGEMM","Convolution (NHWC, QC8) DWConv","Binary Elementwise (ND)",'
    b"[1,1,1,1,1,1,1,1],[true,true,true,true],[false,false,false,false]]"
    # Logs of runtimes.
    b'"log":"INFO: Initialized TensorFlow Lite runtime.\\nINFO: Created TensorFlow Lite delegate '
    b"for GPU.\\nINFO: Initialized OpenCL-based API.\\nINFO: Created 1 GPU delegate kernels.\\n"
    b"INFO: Created TensorFlow Lite delegate for NNAPI.\\nWARNING: ERROR: VERBOSE: Replacing out "
    b"of node(s) with delegate (TfLiteXNNPackDelegate) node, yielding 1 partitions for the whole "
    b'graph.\\n"log":"INFO: [environment.cc:36] Creating LiteRT environment with options\\n'
    b"INFO: [accelerator_registry.cc:54] RegisterAccelerator: ptr=0x, name=CpuAccelerator\\n"
    b"INFO: [cpu_registry.cc:75] XNNPACK CPU accelerator registered.\\n"
    b"INFO: [compiled_model.cc:1177] Flatbuffer model initialized directly from incoming litert "
    b"model.\\nINFO: Created TensorFlow Lite XNNPACK delegate for CPU.\\n"
    b"INFO: [accelerator_registry.cc:43] DestroyAccelerator: ptr=0x, name=FarmRunner\\n"
    # Assessments.
    b'{"findings":[{"kind":"slower","metric":"before":"limit":"baseline_run":"doubts":[{"budgets":'
    b'[{"metric":"latency_ms","bound":"max","limit":,"kept":true}],"baseline_id":,"baseline":{'
    b'"comparisons":{"latency_ms":{"verdict":"same","change":"pairs":"notes":["'
    # Results.
    b'{"key":{"model":"","device":"","delegate":"xnnpack","signature":"serving_default"},'
    b'"metrics":{"latency_ms":{"value":,"low":,"high":},"p90_ms":{"value":},"p99_ms":{"value":},'
    b'"load_ms":{"value":},"first_ms":{"value":},"peak_memory_mb":{"value":},"size_mb":{"value":},'
    b'"delegated_percent":{"value":100.0}},"accuracy":{"verdict":"match","outputs":[{"name":'
    b'"Identity","verdict":"match","sample":1,"where":[0,],"max_error":0.0,"tolerance":0.0000,'
    b'"snr_db":,"cosine":0.99999999,"cosine":1.0,"steps":0.0,"ruled_out_percent":}],"task":{'
    b'"task":"classifier","agreement":1.0,"message":"The top class is the same (); 5 of the top 5 '
    b'agree.","output":"StatefulPartitionedCall:0","reference_boxes":[{"top":0.,"left":0.,'
    b'"bottom":0.,"right":0.,"label":,"score":0.}],"device_boxes":[{"top":0.},"reference":'
    b'"ai-edge-litert 2.4.1, builtin","error_ratio":0.0,"ruled_out":"The outputs equal the '
    b'desktop\'s, which rules out any error on these inputs."},"delegation":{"delegate":'
    b'"xnnpack","took_any":true,"delegated":,"total":,"partitions":1,"cpu_operators":["'
    b'"backend":"opencl"},"outputs":[{"name":"output_0","dtype":"uint8","dtype":"float32","shape":'
    b'[1,1001],"scale":0.00390625,"zero_point":-128}],"provenance":{"runtime_version":"'
    # Launches.
    b'"timeline":{"began_ns":,"ended_ns":,"inferences":,"starts_ns":[,"trace":{"readings":[{'
    b'"time_ns":,"clock_mhz":,"clock_limit_mhz":"ticks":"late_ticks":"mean_only":true,'
    b'{"kind":"accuracy",{"kind":"profiled",{"kind":"timed","started_at":"20Z","duration_s":0.,'
    b'"measurement":{"status":"ok","stage":"unload","api":"classic","runtime_version":'
    b'"LiteRT 2 (ABI 1.7.0)","api":"litert","load_ns":,"first_ns":,"peak_memory_bytes":,'
    b'"cpus":[0,1]},"before":{"thermal_status":0,"temperature_c":35.0,"battery_temperature_c":'
    b'28.0,"battery_percent":100.0,"charging":true,"clock_limit":1.0,"screen_on":false,'
    b'"skin_temperature_c":,"clock_drop":0.0,"clusters":[{"cores":[4,5,6,7],"top_khz":2000000,'
    b'"usual_khz":2000000,"limit_khz":2000000}]},"after":{"thermal_status":0,"pinned":true,'
    b'"state":{"cpus":[0,1],"clock_limits_khz":[2000000]}}'
)


def compress(text: bytes) -> bytes:
    packer = zlib.compressobj(wbits=_RAW_DEFLATE, zdict=DICTIONARY)
    return _MARK + packer.compress(text) + packer.flush()


def is_compressed(content: bytes) -> bool:
    return content.startswith(_MARK)


def decompress(content: bytes) -> bytes:
    """The reverse of `compress`. The first release's plain text comes back unchanged."""
    if not is_compressed(content):
        return content
    try:
        return zlib.decompressobj(_RAW_DEFLATE, DICTIONARY).decompress(content[1:])
    except zlib.error as error:
        raise StoreError(
            f"A record in the database is damaged: {error}. Restore a backup."
        ) from None
