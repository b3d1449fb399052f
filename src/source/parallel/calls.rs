//! Turns the steps of a rank's calls into MPI's records, and follows its requests.

use std::collections::VecDeque;

use agent_channel::Corrupt;
use parallel_protocol::{Envelope, Status, Step, Transfer};
use rustc_hash::FxHashMap;

use crate::event::{Collective, CommunicatorId, Message, MpiRecord};
use crate::schema::AttributeName;

/// A program that leaks more requests than this has them all forgotten.
const MAX_REQUESTS: usize = 1 << 20;

pub struct KnownCommunicator {
    pub id: CommunicatorId,
    pub members: Vec<u32>,
    pub first_peer: u32,
}

/// What one call has done. Communicators have the process's own numbers until it is spooled.
#[derive(Default)]
pub struct Outcome {
    pub records: Vec<MpiRecord>,
    pub attributes: Vec<(AttributeName, u64)>,
    /// The requests that it waits for, and its own blocking transfers.
    awaited: Vec<Step>,
}

impl Outcome {
    pub fn clear(&mut self) {
        self.records.clear();
        self.attributes.clear();
        self.awaited.clear();
    }
}

#[derive(Default)]
pub struct Calls {
    pub communicators: Vec<KnownCommunicator>,
    /// The requests that are under way. A handle can have further ones: a library may give one
    /// handle to all sends that were complete at once, or hand it to another thread before the first
    /// has reported its end.
    active: FxHashMap<u64, Request>,
    further: FxHashMap<u64, VecDeque<Request>>,
    under_way: usize,
    persistent: FxHashMap<u64, Transfer>,
    /// By thread. Numbers are reused, since small ones take less room in the trace, but only by one
    /// thread, since the calls of several do not come in the order of their times.
    free_numbers: FxHashMap<u32, Vec<u64>>,
    numbers: u64,
}

#[derive(Clone, Copy)]
struct Request {
    number: u64,
    work: Work,
    /// The one that started it.
    thread: u32,
}

#[derive(Clone, Copy)]
enum Work {
    Transfer(Transfer),
    Collective(Collective),
}

impl Calls {
    /// `None` if the peer is no member.
    fn message(&self, envelope: Envelope, bytes: u64, request: Option<u64>) -> Option<Message> {
        let Envelope { communicator, peer, tag } = envelope;
        let known = self.communicators.get(communicator as usize)?;
        let peer = u32::try_from(peer).ok()?.checked_add(known.first_peer)?;
        let message = Message { communicator, peer, tag: tag as u32, bytes, request, skipped: 0 };
        known.members.get(peer as usize).map(|_| message)
    }

    /// The rank in the world of a message's peer.
    pub fn peer(&self, message: &Message) -> u32 {
        self.communicators[message.communicator as usize].members[message.peer as usize]
    }

    #[inline]
    pub fn add(
        &mut self,
        thread: u32,
        steps: &[Step],
        outcome: &mut Outcome,
    ) -> Result<(), Corrupt> {
        for &step in steps {
            let record = match step {
                Step::Transfer(Transfer::Send(to, bytes)) => {
                    outcome.awaited.push(step);
                    self.message(to, bytes, None).map(MpiRecord::Send)
                }
                Step::Transfer(Transfer::Receive(_)) | Step::Await(_) => {
                    outcome.awaited.push(step);
                    None
                }
                Step::Received { communicator, status: Status { source, tag, bytes, .. } } => {
                    let from = Envelope { communicator, peer: source, tag };
                    self.message(from, bytes, None).map(MpiRecord::Receive)
                }
                Step::Request { handle, is_persistent, transfer } => {
                    self.persistent.remove(&handle);
                    match transfer {
                        Some(transfer) if is_persistent => self.keep(handle, transfer),
                        transfer => transfer.and_then(|transfer| {
                            self.start(thread, handle, Work::Transfer(transfer))
                        }),
                    }
                }
                Step::Start(handle) => self
                    .persistent
                    .get(&handle)
                    .copied()
                    .and_then(|it| self.start(thread, handle, Work::Transfer(it))),
                Step::Complete(handle, status) => self.complete(thread, handle, status),
                Step::Free(handle) => {
                    self.persistent.remove(&handle);
                    self.complete(thread, handle, None)
                }
                Step::Collective { operation, communicator, root, sent, received, request } => {
                    let known = self.communicators.get(communicator as usize).ok_or(Corrupt)?;
                    let root = root.filter(|&root| (root as usize) < known.members.len());
                    let skipped = 0;
                    let record =
                        Collective { operation, communicator, root, sent, received, skipped };
                    match request {
                        None => Some(MpiRecord::Collective(record)),
                        Some(handle) => {
                            self.persistent.remove(&handle);
                            outcome.set(&[(AttributeName::MpiBytes, record.bytes())]);
                            self.start(thread, handle, Work::Collective(record))
                        }
                    }
                }
                Step::Bytes(bytes) => outcome.set(&[(AttributeName::MpiBytes, bytes)]),
                Step::Polls { count: 1, .. } => None,
                Step::Polls { count, nanoseconds } => outcome
                    .set(&[(AttributeName::Calls, count), (AttributeName::CallTime, nanoseconds)]),
                Step::Fork => outcome.set(&[(AttributeName::Fork, 1)]),
                Step::Failed => {
                    outcome.clear();
                    None
                }
            };
            outcome.records.extend(record);
        }
        Ok(())
    }

    fn keep(&mut self, handle: u64, transfer: Transfer) -> Option<MpiRecord> {
        if self.persistent.len() < MAX_REQUESTS {
            self.persistent.insert(handle, transfer);
        }
        None
    }

    fn start(&mut self, thread: u32, handle: u64, work: Work) -> Option<MpiRecord> {
        if self.under_way > MAX_REQUESTS {
            self.forget_requests();
        }
        let number = self.free_numbers.get_mut(&thread).and_then(Vec::pop).unwrap_or(self.numbers);
        (self.numbers, self.under_way) = (self.numbers.max(number + 1), self.under_way + 1);
        let request = Request { number, work, thread };
        match self.active.contains_key(&handle) {
            true => self.further.entry(handle).or_default().push_back(request),
            false => _ = self.active.insert(handle, request),
        }
        match work {
            Work::Transfer(Transfer::Send(to, bytes)) => {
                self.message(to, bytes, Some(number)).map(MpiRecord::Send)
            }
            Work::Transfer(Transfer::Receive(_)) => Some(MpiRecord::ReceivePosted(number)),
            Work::Collective(_) => Some(MpiRecord::CollectivePosted(number)),
        }
    }

    /// Takes the oldest request with this handle, and rather one of the thread's own.
    fn take(&mut self, thread: u32, handle: u64) -> Option<Request> {
        let oldest = *self.active.get(&handle)?;
        let Some(further) = self.further.get_mut(&handle).filter(|it| !it.is_empty()) else {
            return self.active.remove(&handle);
        };
        let own =
            (oldest.thread != thread).then(|| further.iter().position(|it| it.thread == thread));
        match own.flatten() {
            Some(own) => further.remove(own),
            None => self.active.insert(handle, further.pop_front()?),
        }
    }

    fn complete(&mut self, thread: u32, handle: u64, status: Option<Status>) -> Option<MpiRecord> {
        let Request { number, work, thread: starter } = self.take(thread, handle)?;
        self.under_way -= 1;
        if starter == thread {
            self.free_numbers.entry(thread).or_default().push(number);
        }
        let transfer = match work {
            Work::Transfer(transfer) => transfer,
            Work::Collective(it) => return Some(MpiRecord::CollectiveComplete(it, number)),
        };
        match (transfer, status) {
            (Transfer::Send(..), _) => Some(MpiRecord::SendComplete(number)),
            (_, Some(Status { is_cancelled: true, .. })) => Some(MpiRecord::Cancelled(number)),
            // A receive that is freed has no status, but still takes a message.
            (Transfer::Receive(asked), status) => {
                let Status { source, tag, bytes, .. } =
                    status.unwrap_or(Status { source: -1, ..Status::default() });
                let or_actual = |asked: i32, actual| if asked < 0 { actual } else { asked };
                let (peer, tag) = (or_actual(asked.peer, source), or_actual(asked.tag, tag));
                let message = self.message(Envelope { peer, tag, ..asked }, bytes, Some(number));
                message.map(MpiRecord::Receive)
            }
        }
    }

    /// After a loss, it is not known which are still under way.
    pub fn forget_requests(&mut self) {
        (self.active, self.further, self.under_way) = Default::default();
    }

    /// Records that say for whom a call is waiting.
    pub fn awaited(&self, outcome: &Outcome) -> impl Iterator<Item = MpiRecord> {
        outcome.awaited.iter().filter_map(|step| {
            let transfer = match *step {
                Step::Transfer(transfer) => transfer,
                Step::Await(handle) => match self.active.get(&handle)?.work {
                    Work::Transfer(transfer) => transfer,
                    Work::Collective(_) => return None,
                },
                _ => return None,
            };
            let (Transfer::Send(envelope, _) | Transfer::Receive(envelope)) = transfer;
            let rank = self.message(envelope, 0, None).map_or(u32::MAX, |it| self.peer(&it));
            let tag = envelope.tag.try_into().unwrap_or(u32::MAX);
            Some(MpiRecord::Awaits { is_send: matches!(transfer, Transfer::Send(..)), rank, tag })
        })
    }

    /// Gives the records' communicators their ids in the spool.
    pub fn translate(&self, records: &mut [MpiRecord]) {
        for communicator in records.iter_mut().filter_map(MpiRecord::communicator_mut) {
            *communicator = self.communicators[*communicator as usize].id.0;
        }
    }
}

impl Outcome {
    /// An attribute can be there only once.
    fn set(&mut self, attributes: &[(AttributeName, u64)]) -> Option<MpiRecord> {
        self.attributes.clear();
        self.attributes.extend(attributes);
        None
    }
}
