//! The part of Perfetto's `perfetto_trace.proto` that is written. Its names and numbers are kept.

use prost::Message;

pub const SLICE_BEGIN: u32 = 1;
pub const SLICE_END: u32 = 2;
pub const INSTANT: u32 = 3;
pub const COUNTER: u32 = 4;
pub const STATE_CLEARED: u32 = 1;
pub const NEEDS_STATE: u32 = 2;
/// Children are shown by their `sibling_order_rank`.
pub const EXPLICIT_ORDER: u32 = 3;

/// Declares messages, with each field as `tag name: Type = prost's attributes`.
macro_rules! messages {
    ($($message:ident { $($tag:literal $name:ident: $kind:ty = $($prost:ident)+,)* })*) => {$(
        #[derive(Message)]
        pub struct $message {
            $(#[prost($($prost,)+ tag = $tag)] pub $name: $kind,)*
        }
    )*};
}

messages! {
    TracePacket {
        "8" timestamp: Option<u64> = uint64 optional,
        "10" trusted_packet_sequence_id: u32 = uint32,
        "11" track_event: Option<TrackEvent> = message optional,
        "12" interned_data: Option<InternedData> = message optional,
        "13" sequence_flags: u32 = uint32,
        "60" track_descriptor: Option<TrackDescriptor> = message optional,
        "66" perf_sample: Option<PerfSample> = message optional,
    }
    TrackEvent {
        "4" debug_annotations: Vec<DebugAnnotation> = message repeated,
        "9" kind: u32 = uint32,
        "10" name_iid: u64 = uint64,
        "11" track_uuid: u64 = uint64,
        "23" name: String = string,
        "44" double_counter_value: Option<f64> = double optional,
        // A repeated field, of which one value is written.
        "47" flow_id: Option<u64> = fixed64 optional,
    }
    DebugAnnotation {
        "1" name_iid: u64 = uint64,
        "3" uint_value: Option<u64> = uint64 optional,
        "6" string_value: Option<String> = string optional,
        "10" name: String = string,
    }
    TrackDescriptor {
        "1" uuid: u64 = uint64,
        "2" name: String = string,
        "3" process: Option<ProcessDescriptor> = message optional,
        "4" thread: Option<ThreadDescriptor> = message optional,
        "5" parent_uuid: u64 = uint64,
        "8" counter: Option<CounterDescriptor> = message optional,
        "11" child_ordering: u32 = uint32,
        "12" sibling_order_rank: u32 = uint32,
    }
    ProcessDescriptor {
        "1" pid: u32 = uint32,
        "6" process_name: String = string,
    }
    ThreadDescriptor {
        "1" pid: u32 = uint32,
        "2" tid: u32 = uint32,
        "5" thread_name: String = string,
    }
    CounterDescriptor {
        "6" unit_name: String = string,
    }
    PerfSample {
        "1" cpu: Option<u32> = uint32 optional,
        "2" pid: u32 = uint32,
        "3" tid: u32 = uint32,
        "4" callstack_iid: u64 = uint64,
    }
    InternedData {
        "2" event_names: Vec<InternedString> = message repeated,
        "3" debug_annotation_names: Vec<InternedString> = message repeated,
        "5" function_names: Vec<InternedString> = message repeated,
        "6" frames: Vec<Frame> = message repeated,
        "7" callstacks: Vec<Callstack> = message repeated,
        "16" build_ids: Vec<InternedString> = message repeated,
        "17" mapping_paths: Vec<InternedString> = message repeated,
        "19" mappings: Vec<Mapping> = message repeated,
    }
    InternedString {
        "1" iid: u64 = uint64,
        "2" text: String = string,
    }
    Frame {
        "1" iid: u64 = uint64,
        "2" function_name_id: u64 = uint64,
        "3" mapping_id: u64 = uint64,
        "4" rel_pc: u64 = uint64,
    }
    Mapping {
        "1" iid: u64 = uint64,
        "2" build_id: u64 = uint64,
        // A repeated field, of which one value is written.
        "7" path_string_id: u64 = uint64,
    }
}

#[derive(Message)]
pub struct Callstack {
    #[prost(uint64, tag = "1")]
    pub iid: u64,
    /// Perfetto does not read these packed.
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub frame_ids: Vec<u64>,
}
