//! The agent's end of the ring, shared by its threads.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use agent_channel::{Batch, Producer};
use agent_runtime::isolation::lock;
use cuda_protocol::{MAX_DEFINITIONS, MAX_NAME_LEN, Message, NameKind, SmLimits};
use cupti_sys::driver::*;
use cupti_sys::{Error, get};
use rustc_hash::FxHashMap;

/// The most bytes of NVTX names that are kept. Some programs put a counter into each range's name.
const ANNOTATION_BUDGET: usize = 32 << 20;
/// Charged for each NVTX name on top of its length, so that NVTX names cannot use up the name
/// numbers that kernels need.
const NAME_OVERHEAD: usize = 2 * ANNOTATION_BUDGET / MAX_DEFINITIONS;

pub struct Outbox {
    sender: Mutex<Sender>,
    /// 0 until the devices' UUIDs have been sent.
    device_count: AtomicUsize,
    has_failed: AtomicBool,
}

pub struct Sender {
    ring: Producer,
    /// The number of each name, by kind. The key is the text, since its address may be reused.
    names: [FxHashMap<Box<[u8]>, u32>; 5],
    annotation_bytes: usize,
    retries: u32,
}

impl Outbox {
    pub fn new(ring: Producer) -> Self {
        Self {
            sender: Mutex::new(Sender {
                ring,
                names: Default::default(),
                annotation_bytes: 0,
                retries: 0,
            }),
            device_count: 0.into(),
            has_failed: false.into(),
        }
    }

    /// Locks the sender. Do not make a CUDA call that can block while holding it.
    pub fn sender(&self) -> MutexGuard<'_, Sender> {
        lock(&self.sender)
    }

    /// Sends the devices' UUIDs, unless they were sent before. False if the driver cannot give
    /// them.
    pub fn send_devices(&self, driver: &Driver) -> bool {
        if self.device_count() == 0
            && let Ok(uuids) = driver.uuids()
            && let count = uuids.len()
            && self.sender().ring.push(&Message::Devices(uuids))
        {
            for device in 0..count as u32 {
                if let Ok(limits) = sm_limits(driver, device) {
                    self.sender().send(&Message::Limits(device, limits));
                }
            }
            self.device_count.store(count, Ordering::Release);
        }
        self.device_count() > 0
    }

    pub fn device_count(&self) -> usize {
        self.device_count.load(Ordering::Acquire)
    }

    /// Reports why some work is not recorded. Only the first reason is sent.
    pub fn fail(&self, reason: &dyn Display) {
        if !self.has_failed.swap(true, Ordering::Relaxed) {
            self.sender().send(&Message::Failure(&reason.to_string()));
        }
    }

    /// Sends a message, and waits while the ring is full. Never call it where the program's work
    /// would have to wait.
    pub fn send_blocking(&self, message: &Message<'_>) {
        self.push_blocking(1, |ring| ring.push(message));
    }

    /// Like [`Self::send_blocking`], for a batch of messages. It must be far shorter than the ring.
    pub fn send_all_blocking(&self, batch: &Batch) {
        if batch.count() > 0 {
            self.push_blocking(batch.count(), |ring| ring.push_all(batch));
        }
    }

    fn push_blocking(&self, count: u64, push: impl Fn(&mut Producer) -> bool) {
        let mut sender = self.sender();
        while !push(&mut sender.ring) {
            // A recorder that has not made room in a second is not waited for again.
            sender.retries += 1;
            if sender.retries > 1000 {
                return sender.lose(count);
            }
            drop(sender);
            std::thread::sleep(Duration::from_millis(1));
            sender = self.sender();
        }
        sender.retries = 0;
    }

    /// Faults in the ring's pages. Use it when the program's own threads will write to the ring.
    pub fn prefault(&self) {
        self.sender().ring.prefault();
    }

    pub fn give_up(&self, reason: &dyn Display) {
        self.fail(reason);
        self.set_pending(false);
    }

    /// Says whether a sudden end of the process would lose work.
    pub fn set_pending(&self, has_pending: bool) {
        self.sender().ring.set_pending(has_pending);
    }

    /// Reports that the agent has left CUPTI to the program. Then waits briefly for the recorder to
    /// release the GPU's counters, which the program may need next.
    pub fn report_detached(&self) {
        self.send_blocking(&Message::Detached);
        self.set_pending(false);
        for _ in 0..200 {
            if self.is_closed() || self.sender().ring.is_acknowledged() {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn is_closed(&self) -> bool {
        self.sender().ring.is_closed()
    }
}

impl Sender {
    /// Sends a message, or counts it as lost if the ring is full.
    pub fn send(&mut self, message: &Message<'_>) {
        if !self.ring.push(message) {
            self.lose(1);
        }
    }

    /// Like [`Self::send`], for a batch of messages.
    pub fn send_all(&mut self, batch: &Batch) {
        if !self.ring.push_all(batch) {
            self.lose(batch.count());
        }
    }

    /// Counts records as lost, unless the recording was over anyway.
    pub fn lose(&self, count: u64) {
        if !self.ring.is_closed() {
            self.ring.count_lost(count);
        }
    }

    /// False if the ring is full.
    #[must_use]
    pub fn try_send(&mut self, message: &Message<'_>) -> bool {
        self.ring.push(message)
    }

    /// The number of a name, which is sent if it is new. `None` if there is no room for it.
    pub fn name(&mut self, kind: NameKind, name: &[u8]) -> Option<u32> {
        const FURTHER: &[u8] = b"[too many names]";
        let name = truncated(name);
        if let Some(&number) = self.names[kind as usize].get(name) {
            return Some(number);
        }
        let is_annotation = matches!(kind, NameKind::Annotation | NameKind::RangePath);
        if is_annotation && self.annotation_bytes > ANNOTATION_BUDGET && name != FURTHER {
            return self.name(kind, FURTHER);
        }
        let number = self.names.iter().map(FxHashMap::len).sum::<usize>();
        (number < MAX_DEFINITIONS && self.try_send(&Message::Name(kind, name))).then(|| {
            self.annotation_bytes += usize::from(is_annotation) * (name.len() + NAME_OVERHEAD);
            *self.names[kind as usize].entry(name.into()).or_insert(number as u32)
        })
    }
}

fn sm_limits(driver: &Driver, ordinal: u32) -> Result<SmLimits, Error> {
    // SAFETY: the calls take only numbers, and places for their answers.
    unsafe {
        let device = get!(driver, cuDeviceGet(ordinal.cast_signed()))?;
        let limit =
            |which| get!(driver, cuDeviceGetAttribute(which, device)).map(i32::cast_unsigned);
        Ok(SmLimits {
            threads: limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            blocks: limit(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
            registers: limit(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
            shared_memory: limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
            reserved_shared_memory: limit(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)?,
        })
    }
}

/// Truncates a name to the length that the recorder accepts.
pub fn truncated(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME_LEN)]
}
