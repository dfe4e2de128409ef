// SPDX-License-Identifier: GPL-2.0

//! One card: how it is set up, started and stopped.

use super::{
    command::Mailbox,
    debugfs,
    events::EventTable,
    history::History,
    identity::{self, Identity},
    monitor::{DeferredWork, Listeners},
    queue::QueueIds,
    translation::TranslationTable,
    vector::{Handler, VectorSpec},
    AtomicGeneration, Doorbells, Generation, IdAllocator, Registers, Ring, Traffic, Vector,
};
use kernel::{
    device::Device,
    prelude::*,
    str::CString,
    sync::{atomic::AtomicFlag, new_mutex, Arc, Mutex},
};
use kext::{
    binding::{Binding, Registered},
    dma::DeviceOwned,
    error::EOPNOTSUPP,
    irq,
    log::refuse,
    pci::{Bar, Window},
    work::Work,
};
use scenic_abi::{
    doorbell::RECORDS_PER_PAGE,
    eqe::Eqe,
    registers::{typed::WAKE, Capabilities, Features, DOORBELL_BAR, PUSH_BAR},
};

/// The entries of an EQ. The card holds events back while it is full.
const EQ_DEPTH: u32 = 1024;

#[pin_data]
pub(crate) struct Card {
    binding: Arc<Binding>,
    identity: Identity,
    /// A live one ends only after DMA has stopped.
    generation: AtomicGeneration,
    pub(super) registers: Registers,
    #[pin]
    pub(super) mailbox: Mutex<Mailbox>,
    #[pin]
    pub(super) history: Mutex<History>,
    doorbells: Arc<Doorbells>,
    push_window: Option<Arc<Window>>,
    vectors: KVec<Arc<Vector>>,
    pub(super) numbers: QueueIds,
    pub(super) translation_table: TranslationTable,
    /// Whether a peer has been seen to offer its memory to the kernel's consumers.
    pub(super) has_peer_memory: AtomicFlag,
    spare_doorbell_pages: u32,
    pub(super) event_table: Arc<EventTable>,
    pub(super) deferred: Arc<DeferredWork>,
    #[pin]
    pub(super) listeners: Mutex<Listeners>,
}

/// Keeps a card's interrupts and its monitor running. Dropping it leaves the card reset and dead.
pub(crate) struct ActiveCard {
    card: Arc<Card>,
    _debugfs: Registered,
    _monitor: Registered,
    _interrupts: Registered,
}

impl ActiveCard {
    /// Checks, resets and starts the card, with up to `vectors` vectors.
    #[inline(never)]
    pub(crate) fn probe(binding: &Arc<Binding>, vectors: u32) -> Result<Self> {
        let (card, interrupts) = Card::new(binding, vectors)?;
        let watched = card.clone();
        let running = Self {
            _debugfs: debugfs::register(&card)?,
            _monitor: card
                .deferred
                .monitor
                .attach(binding, move || watched.monitor())?,
            _interrupts: interrupts,
            card,
        };
        running.card.start()?;
        Ok(running)
    }

    pub(crate) fn card(&self) -> &Arc<Card> {
        &self.card
    }
}

impl Drop for ActiveCard {
    fn drop(&mut self) {
        if self.card.stop() {
            // A failure is logged, and harmless now that DMA has stopped.
            let _ = identity::reset(self.card.device(), &self.card.registers);
        }
    }
}

impl Card {
    /// Makes a card that is dead until it is started, and requests its interrupts.
    fn new(binding: &Arc<Binding>, wanted_vectors: u32) -> Result<(Arc<Self>, Registered)> {
        let dev = binding.device();
        let registers = Registers::map(binding)?;
        let identity = Identity::reset_and_read(dev, &registers)?;
        let doorbell_bar = Arc::new(
            Bar::map(binding, DOORBELL_BAR, c"scenic doorbells")?,
            GFP_KERNEL,
        )?;
        identity.check_limits(dev, &doorbell_bar)?;

        let caps = &identity.caps;
        let claim = || {
            Ok::<_, Error>(Arc::new(
                Window::claim(binding, PUSH_BAR, c"scenic push")?,
                GFP_KERNEL,
            )?)
        };
        let push_window = caps
            .features
            .contains(Features::PUSH_WINDOW)
            .then(claim)
            .transpose()?;
        let own_queues = caps.eqs + caps.ethernet_qps + identity.ethernet_cqs();
        let pages = IdAllocator::new(0, caps.doorbell_pages)?;
        let doorbells = Doorbells::with_room(doorbell_bar, pages, own_queues)?;
        let spare_doorbell_pages = caps.doorbell_pages - own_queues.div_ceil(RECORDS_PER_PAGE);
        let (event_table, deferred) = (EventTable::new(caps)?, DeferredWork::new()?);

        let eq = Eqe::ring(EQ_DEPTH.min(caps.completion_depth)).ok_or(EINVAL)?;
        let translation_table = TranslationTable::new(caps.translation_pages)?;
        let mut vectors = KVec::new();
        let interrupts =
            irq::request_msix(binding, 1, wanted_vectors.min(caps.eqs), |index, irq| {
                let cpu = irq::spread(binding, index)?;
                let ring = Ring::allocate(binding, &translation_table, Traffic::Ethernet, eq)?;
                let vector = Vector::new(VectorSpec {
                    index,
                    irq,
                    cpu,
                    ring: DeviceOwned::new(binding, ring),
                    doorbell: doorbells.take()?,
                    event_table: event_table.clone(),
                    deferred: deferred.clone(),
                })?;
                vectors.push(vector.clone(), GFP_KERNEL)?;
                Ok(irq::Request {
                    name: CString::try_from_fmt(fmt!("scenic-{}@pci:{}", index, dev.name()))?,
                    cpu,
                    handler: Handler(vector),
                })
            })
            .inspect_err(|error| dev_err!(dev, "cannot set up MSI-X vectors: {:?}\n", error))?;

        let mailbox = Mailbox::new(binding)?;
        let numbers = QueueIds::new(&identity)?;
        let card = pin_init!(Self {
            binding: binding.clone(),
            identity,
            generation: AtomicGeneration::new(Generation::NONE),
            registers,
            mailbox <- new_mutex!(mailbox),
            history <- new_mutex!(History::new()),
            doorbells,
            push_window,
            vectors,
            numbers,
            translation_table,
            has_peer_memory: AtomicFlag::new(false),
            spare_doorbell_pages,
            event_table,
            deferred,
            listeners <- new_mutex!(Listeners::default()),
        });
        Ok((Arc::pin_init(card, GFP_KERNEL)?, interrupts))
    }

    /// Brings a freshly reset card to life, with its EQs and nothing else.
    fn start(&self) -> Result {
        let mut listeners = self.listeners.lock();
        let mut mailbox = self.mailbox.lock();
        self.set_mailbox(&mut mailbox)?;
        self.binding.start_dma()?;
        *self.deferred.fault.lock() = None;
        listeners.failure_notified = false;
        self.generation.advance(true);
        drop((mailbox, listeners));

        self.describe_peers()?;
        self.vectors
            .iter()
            .try_for_each(|vector| vector.start(self))?;
        self.deferred.link_changed();
        Ok(())
    }

    /// Stops the card's DMA, and makes it dead. Tells whether it was alive.
    pub(super) fn stop(&self) -> bool {
        self.binding.stop_dma();
        self.generation.advance(false)
    }

    /// Makes the card dead on purpose. On return its listeners know, and no command is running.
    pub(crate) fn halt(&self) {
        self.stop();
        drop(self.mailbox.lock());
        self.notify_failure();
    }

    /// Resets a halted card and starts it again. Every queue and key is gone from it.
    pub(crate) fn restart(&self) -> Result {
        if Identity::reset_and_read(self.device(), &self.registers)? != self.identity {
            dev_err!(
                self.device(),
                "the card came back as a different one: bind the driver again\n"
            );
            return Err(ENODEV);
        }
        self.start()
    }

    /// Whether the card is dead. If so, its DMA has stopped. Works in any context.
    #[inline]
    pub(crate) fn is_dead(&self) -> bool {
        !self.generation().is_alive()
    }

    /// The present generation. Works in any context.
    #[inline]
    pub(crate) fn generation(&self) -> Generation {
        self.generation.get()
    }

    pub(crate) fn binding(&self) -> &Arc<Binding> {
        &self.binding
    }

    /// The device, for logging.
    pub(crate) fn device(&self) -> &Device {
        self.binding.device()
    }

    /// The card's versions, address and limits.
    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    pub(crate) fn caps(&self) -> &Capabilities {
        &self.identity.caps
    }

    /// Whether the card has these optional parts.
    pub(crate) fn has(&self, features: Features) -> bool {
        self.caps().features.contains(features)
    }

    /// Refuses a request for `what` with `EOPNOTSUPP`, unless the card has these parts.
    pub(crate) fn require(&self, features: Features, what: &str) -> Result {
        match self.has(features) {
            true => Ok(()),
            false => Err(refuse!(
                self.device(),
                EOPNOTSUPP,
                "the card lacks {}",
                what
            )),
        }
    }

    /// Has a card that polls its doorbells look at them now. Works in any context.
    #[inline]
    pub(crate) fn wake(&self) {
        if self.has(Features::WAKE) {
            self.registers.write(WAKE, 0);
        }
    }

    /// How many stream compute units it has.
    pub(crate) fn compute_units(&self) -> u32 {
        match self.has(Features::STREAM_COMPUTE) {
            true => self.caps().compute_units,
            false => 0,
        }
    }

    pub(crate) fn push_window(&self) -> Option<&Arc<Window>> {
        self.push_window.as_ref()
    }

    /// The vectors, of which there is at least one. Ethernet and RDMA share them.
    pub(crate) fn vectors(&self) -> &[Arc<Vector>] {
        &self.vectors
    }

    /// The driver's own doorbell pages, with room kept for every EQ and every Ethernet queue.
    pub(crate) fn doorbells(&self) -> &Arc<Doorbells> {
        &self.doorbells
    }

    /// How many doorbell pages that leaves for other owners.
    pub(crate) fn spare_doorbell_pages(&self) -> u32 {
        self.spare_doorbell_pages
    }

    /// Triggered when a vector has moved to another CPU.
    pub(crate) fn vector_moved(&self) -> &Work {
        &self.deferred.moved
    }

    /// Triggered when the card has died, and by whoever has started it again.
    pub(crate) fn health_changed(&self) -> &Work {
        &self.deferred.health
    }

    pub(crate) fn registers(&self) -> &Registers {
        &self.registers
    }
}
