//! Goes through the calls of all ranks in the order of time, and finds who waited for whom.
//!
//! Sends, receives and collectives start when their call does. When a call ends, its partners have
//! therefore started, and it has waited for the last of them. If clocks disagree, a partner may
//! seem to come later. The call's end is then put off for a while.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::log::{Cursor, Log, Step};
use super::matching::{
    Arrival, Collectives, Flight, MeetingId, MessageId, Messages, Pattern, is_barrier,
};
use super::partners::{Partners, root_cause};
use super::recorded_time::RecordedTime;
use crate::analysis::model::{Matching, WaitKind};
use crate::trace::read::{Collective, Message, MpiRecord, NONE, Trace};

/// How long a call's end is put off at most, unless the replay is to find out how far clocks differ.
const USUAL_SKEW_NS: u64 = 1 << 28;

pub enum Outcome<'a> {
    /// With the stream and the time of the receive's end, unless that was not recorded.
    Message(&'a Flight, Option<(u32, u64)>),
    /// A stream has left a collective at this time, which it cannot do before that arrival.
    Meeting(&'a Arrival, (u32, u64)),
    /// The first arrival waited at a site for the second, until that time.
    Wait(WaitKind, u32, &'a Arrival, &'a Arrival, u64),
}

#[derive(Default)]
pub struct Thread {
    pub cursor: Cursor,
    /// Its arrival at the call that it is at, and whether that has been handled.
    pub arrival: Arrival,
    pub has_started: bool,
    /// The end of its first call, and its recorded time outside MPI since.
    pub first_end: Option<u64>,
    pub useful: u64,
    /// The blocking sends and receives of its call.
    transfers: Vec<(MessageId, bool)>,
    /// The collectives that its call completes.
    meetings: Vec<(Collective, MeetingId)>,
    /// A probe that has waited in the place of the next receive: its site, arrival and end.
    probe: Option<(u32, Arrival, u64)>,
}

enum Request {
    Started(MessageId),
    Joined(MeetingId),
    /// A receive or a collective of which more is known only when it completes.
    Posted(Arrival),
}

pub struct Replay<'a> {
    log: &'a Log,
    time: &'a RecordedTime,
    /// For each site, whether it calls `MPI_Probe`, and whether it calls a test, which never waits.
    sites: Vec<(bool, bool)>,
    pub is_recorded: Vec<bool>,
    /// How many ranks of each communicator were recorded.
    members: Vec<u32>,
    pub threads: Vec<Thread>,
    pub messages: Messages,
    pub collectives: Collectives,
    requests: FxHashMap<(u32, u64), Request>,
    pub matching: Matching,
    pub max_skew: u64,
}

impl<'a> Replay<'a> {
    /// `names` are those of the sites' calls.
    pub fn new<'n>(
        trace: &Trace,
        log: &'a Log,
        time: &'a RecordedTime,
        names: impl Iterator<Item = &'n str>,
    ) -> Self {
        let mut is_recorded = vec![false; trace.mpi.processes()];
        log.streams.iter().for_each(|stream| is_recorded[stream.process as usize] = true);
        let members = trace.mpi.communicators.iter().map(|communicator| {
            communicator.members.processes.iter().filter(|&&it| is_recorded[it as usize]).count()
                as u32
        });
        let is_test =
            |name: &str| ["MPI_Test", "MPI_Improbe"].iter().any(|it| name.starts_with(it));
        let sites = names.map(|name| (name == "MPI_Probe", is_test(name))).collect();
        let (members, (messages, collectives, requests, matching)) =
            (members.collect(), Default::default());
        let threads = log.streams.iter().map(|_| Thread::default()).collect();
        Self {
            log,
            time,
            sites,
            is_recorded,
            members,
            threads,
            messages,
            collectives,
            requests,
            matching,
            max_skew: USUAL_SKEW_NS,
        }
    }

    /// It stops at `until`, since the order of messages is not known after a loss.
    pub fn run(
        &mut self,
        until: u64,
        mut visit: impl FnMut(Outcome<'_>) -> Result<()>,
    ) -> Result<()> {
        // At one time, starts come before ends.
        let mut queue = BinaryHeap::new();
        for (stream, thread) in self.threads.iter_mut().enumerate() {
            thread.cursor.advance(self.log, stream)?;
            thread.arrival =
                Arrival { stream: stream as u32, last_wait: (0, 0, NONE), ..Arrival::default() };
            queue.push(Reverse((thread.cursor.call.start, false, stream as u32)));
        }
        while let Some(mut first) = queue.peek_mut() {
            let Reverse((time, is_end, id)) = *first;
            let (stream, call) = (id as usize, self.threads[id as usize].cursor.call);
            if time > until || self.messages.is_overfull() || self.collectives.is_overfull() {
                self.matching.until_ns = Some(time.min(until));
                return Ok(());
            }
            let next = if !is_end {
                self.start(stream, &mut visit)?;
                (!call.is_unfinished).then_some((call.end(), true))
            } else if time - call.end() < self.max_skew && self.lacks_partner(stream) {
                Some((time + (time - call.end()).max(1000), true))
            } else {
                self.end(stream, &mut visit)?;
                self.advance(stream)?.map(|start| (start, false))
            };
            match next {
                Some((time, is_end)) => *first = Reverse((time, is_end, id)),
                None => _ = PeekMut::pop(first),
            }
        }
        let mut left = Vec::from_iter(self.messages.flights.values());
        left.retain(|flight| flight.send.is_some() && !flight.is_received);
        left.sort_by_key(|flight| flight.send.map(|send| (send.time, send.stream)));
        self.matching.unmatched_sends = left.len() as u64;
        left.into_iter().try_for_each(|flight| visit(Outcome::Message(flight, None)))
    }

    /// Moves to the stream's next call, and returns its start.
    fn advance(&mut self, stream: usize) -> Result<Option<u64>> {
        let thread = &mut self.threads[stream];
        let last = thread.cursor.call;
        if !thread.cursor.advance(self.log, stream)? {
            return Ok(None);
        }
        if thread.first_end.is_none() {
            thread.first_end = Some(last.end());
            thread.arrival.ideal = self.time.between(0, last.end());
        }
        let start = thread.cursor.call.start;
        let outside = last.outside.min(self.time.between(last.start, last.end()));
        let useful = outside + self.time.between(last.end(), start);
        (thread.useful, thread.has_started) = (thread.useful + useful, false);
        thread.arrival.ideal += useful;
        Ok(Some(start))
    }

    fn is_traced(&self, message: &Message) -> bool {
        self.is_recorded.get(message.peer as usize) == Some(&true)
    }

    fn start(
        &mut self,
        stream: usize,
        visit: &mut impl FnMut(Outcome<'_>) -> Result<()>,
    ) -> Result<()> {
        let (own, thread) = (self.log.streams[stream].process, &mut self.threads[stream]);
        (thread.arrival.time, thread.has_started) = (thread.cursor.call.start, true);
        thread.transfers.clear();
        thread.meetings.clear();
        let at = thread.arrival;
        for index in 0..thread.cursor.steps.len() {
            let (message, is_send, at) = match self.threads[stream].cursor.steps[index] {
                Step::Record(MpiRecord::Send(message)) => (message, true, at),
                Step::Post(message) => (message, false, at),
                Step::Record(MpiRecord::Receive(message)) => {
                    match message.request.and_then(|id| self.requests.get(&(own, id))) {
                        Some(Request::Started(_)) => continue,
                        Some(Request::Posted(posted)) => (message, false, *posted),
                        Some(Request::Joined(_)) | None => (message, false, at),
                    }
                }
                Step::Record(MpiRecord::ReceivePosted(id) | MpiRecord::CollectivePosted(id)) => {
                    self.requests.insert((own, id), Request::Posted(at));
                    continue;
                }
                Step::Record(MpiRecord::Collective(collective)) => {
                    let id = self.collectives.enter(own, &collective, true, at);
                    self.threads[stream].meetings.push((collective, id));
                    continue;
                }
                Step::Join(collective, request) => {
                    let id = self.collectives.enter(own, &collective, false, at);
                    self.requests.insert((own, request), Request::Joined(id));
                    continue;
                }
                Step::Record(MpiRecord::CollectiveComplete(collective, request)) => {
                    let id = match self.requests.remove(&(own, request)) {
                        Some(Request::Joined(id)) => id,
                        Some(Request::Posted(at)) => {
                            self.collectives.enter(own, &collective, false, at)
                        }
                        // It started in a pause, and so before any call that can have waited for it.
                        _ => self.collectives.enter(
                            own,
                            &collective,
                            false,
                            Arrival { stream: at.stream, ..Arrival::default() },
                        ),
                    };
                    self.threads[stream].meetings.push((collective, id));
                    continue;
                }
                Step::Record(_) => continue,
            };
            let id = self.messages.start(own, &message, is_send, at);
            if !self.is_traced(&message)
                && let Some(flight) = self.messages.flights.remove(&id)
                && is_send
            {
                visit(Outcome::Message(&flight, None))?;
            }
            match message.request {
                Some(request) => _ = self.requests.insert((own, request), Request::Started(id)),
                None => self.threads[stream].transfers.push((id, is_send)),
            }
        }
        // The transfers that this call completes.
        let Thread { cursor, transfers, .. } = &mut self.threads[stream];
        for step in &cursor.steps {
            let (request, is_send) = match *step {
                Step::Record(MpiRecord::SendComplete(request)) => (request, true),
                Step::Record(
                    MpiRecord::Receive(Message { request: Some(request), .. })
                    | MpiRecord::Cancelled(request),
                ) => (request, false),
                _ => continue,
            };
            if let Some(Request::Started(id)) = self.requests.remove(&(own, request))
                && !matches!(step, Step::Record(MpiRecord::Cancelled(_)))
            {
                transfers.push((id, is_send));
            }
        }
        Ok(())
    }

    /// The collective that the stream's call is, if it is a blocking one.
    pub fn collective(&self, stream: usize) -> Option<Collective> {
        let mut meetings = self.threads[stream].meetings.iter();
        meetings.find(|(_, (_, blocks, _))| *blocks).map(|meeting| meeting.0)
    }

    /// Whether the call needs a partner that has not started yet.
    fn lacks_partner(&self, stream: usize) -> bool {
        let lacks_send = |&(id, is_send): &(MessageId, bool)| {
            !is_send && self.messages.flights.get(&id).is_some_and(|it| it.send.is_none())
        };
        let lacks_member = |(collective, id): &(Collective, MeetingId)| {
            let members = self.members.get(collective.communicator as usize);
            is_barrier(collective)
                && members.is_some_and(|&all| self.collectives.get(*id).arrived < all)
        };
        let Thread { transfers, meetings, .. } = &self.threads[stream];
        transfers.iter().any(lacks_send) || meetings.iter().any(lacks_member)
    }

    fn end(
        &mut self,
        stream: usize,
        visit: &mut impl FnMut(Outcome<'_>) -> Result<()>,
    ) -> Result<()> {
        let (own, thread) = (self.log.streams[stream].process, &mut self.threads[stream]);
        let (call, at, mut ideal) = (thread.cursor.call, thread.arrival, thread.arrival.ideal);
        let (here, mut partners) = ((at.stream, call.end()), Partners::default());
        let mut await_partner = |kind, partner: Arrival| {
            ideal = ideal.max(partner.ideal);
            partners.add(kind, partner);
        };
        for &(id, is_send) in &thread.transfers {
            match (self.messages.complete(id, is_send), is_send) {
                // A send that had returned by then has not waited for its receive.
                (Some(Flight { post: Some(post), .. }), true)
                    if (call.start..call.end()).contains(&post.time) =>
                {
                    await_partner(WaitKind::LateReceiver, post)
                }
                (Some(flight @ Flight { send: Some(send), .. }), false) => {
                    self.matching.matched += 1;
                    self.matching.backwards += u64::from(call.end() < send.time);
                    visit(Outcome::Message(&flight, Some(here)))?;
                    await_partner(WaitKind::LateSender, send);
                }
                (Some(_), false) => self.matching.unmatched_receives += 1,
                _ => {}
            }
        }
        for &(collective, id) in &thread.meetings {
            let members = self.members.get(collective.communicator as usize).copied().unwrap_or(0);
            let meeting = self.collectives.get(id);
            let last = Arrival { ideal: meeting.latest_ideal, ..meeting.last };
            let partner = match Pattern::of(&collective) {
                _ if members < 2 => None,
                Pattern::AllForRoot => meeting.root,
                Pattern::RootForAll if collective.root != Some(own) => None,
                Pattern::AllForAll | Pattern::RootForAll => Some(last),
                Pattern::Other => Some(meeting.last),
            };
            partner.into_iter().for_each(|partner| await_partner(WaitKind::Collective, partner));
            if is_barrier(&collective) && members > 1 {
                visit(Outcome::Meeting(&meeting.last, here))?;
            }
            self.collectives.leave(id, members);
        }
        thread.arrival.ideal = ideal;
        let (is_probe, is_test) = self.sites[call.site as usize];
        if is_probe {
            thread.probe = Some((call.site, at, call.end()));
        }
        if let Some((kind, partner)) = partners.latest(call.start) {
            let probe = thread.probe.take().filter(|_| kind == WaitKind::LateSender);
            let probe = probe.filter(|&(_, at, end)| (at.time..end).contains(&partner.time));
            let (site, at, end) = probe.unwrap_or((call.site, at, call.end()));
            let until = partner.time.min(end);
            if until > at.time && (!is_test || probe.is_some()) && partner.stream != at.stream {
                let partner = root_cause(&at, partner);
                thread.arrival.last_wait = (at.time, until, partner.last_wait.2);
                visit(Outcome::Wait(kind, site, &at, &partner, until))?;
            }
        }
        if !thread.transfers.is_empty() || !thread.meetings.is_empty() {
            thread.arrival.synchronised = call.end();
        }
        Ok(())
    }
}
