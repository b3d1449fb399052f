//! OTF2 regions: one for each function, each activity (such as a kernel) and each sampled track.

use std::collections::BTreeMap;

use anyhow::Result;
use otf2_sys::*;
use rustc_hash::FxHashMap;

use crate::event::{Activity, ActivityKind, Symbol};
use crate::schema::{DeviceKind, names};
use crate::symbols::demangle;
use crate::trace::otf2::{Def, DefinitionWriter};

pub type RegionId = u32;

pub struct Region {
    /// Not demangled.
    pub name: String,
    pub kind: RegionKind,
}

pub enum RegionKind {
    Function {
        module: String,
        file: String,
        address: Option<u64>,
    },
    /// With the paradigm that it has if it is a kernel, a copy or a memset.
    Activity(ActivityKind, OTF2_Paradigm_enum),
    /// A root that is not code. Those of CPU threads are kept with the contexts.
    Root,
}

#[derive(Default)]
pub struct Regions {
    all: Vec<Region>,
    /// By module and name. Static functions can share both.
    functions: FxHashMap<(String, String), Vec<RegionId>>,
    activities: FxHashMap<(ActivityKind, OTF2_Paradigm_enum, String), RegionId>,
}

impl std::ops::Index<RegionId> for Regions {
    type Output = Region;

    fn index(&self, id: RegionId) -> &Region {
        &self.all[id as usize]
    }
}

impl Regions {
    pub fn get(&self, id: RegionId) -> Option<&Region> {
        self.all.get(id as usize)
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn add(&mut self, name: String, kind: RegionKind) -> RegionId {
        self.all.push(Region { name, kind });
        self.all.len() as RegionId - 1
    }

    /// An inlined function has no address, so its source file tells it from others of that name.
    pub fn function(&mut self, module: &str, symbol: &Symbol) -> RegionId {
        let key = (module.to_owned(), symbol.name.clone());
        let same = |&id: &RegionId| match &self.all[id as usize].kind {
            RegionKind::Function { address, .. } if symbol.address.is_some() => {
                *address == symbol.address
            }
            RegionKind::Function { file, .. } => *file == symbol.file,
            _ => false,
        };
        if let Some(id) = self.functions.get(&key).and_then(|ids| ids.iter().copied().find(same)) {
            return id;
        }
        let (module, file, address) = (module.to_owned(), symbol.file.clone(), symbol.address);
        let id = self.add(symbol.name.clone(), RegionKind::Function { module, file, address });
        self.functions.entry(key).or_default().push(id);
        id
    }

    /// `device` is the kind of device that it runs on, if any.
    pub fn activity(&mut self, activity: &Activity, device: Option<DeviceKind>) -> RegionId {
        let paradigm = match device {
            // The track of a damaged spool may lack its device.
            Some(DeviceKind::Gpu) | None => OTF2_PARADIGM_CUDA,
            Some(DeviceKind::VectorEngine | DeviceKind::Other) => OTF2_PARADIGM_UNKNOWN,
        };
        let key = (activity.kind, paradigm, activity.name.clone());
        if let Some(&id) = self.activities.get(&key) {
            return id;
        }
        let id = self.add(activity.name.clone(), RegionKind::Activity(activity.kind, paradigm));
        self.activities.insert(key, id);
        id
    }

    /// Writes the regions, and from `first_group` on a group for each module.
    pub fn define(&self, writer: &mut DefinitionWriter, first_group: u32) -> Result<()> {
        let mut groups = BTreeMap::<&str, Vec<u64>>::new();
        for (id, region) in (0..).zip(&self.all) {
            let (mut description, mut file) = ("", "");
            let (role, paradigm) = match &region.kind {
                RegionKind::Function { module, file: source, .. } => {
                    (description, file) = (module, source);
                    groups.entry(module).or_default().push(id.into());
                    (OTF2_REGION_ROLE_FUNCTION, OTF2_PARADIGM_SAMPLING)
                }
                RegionKind::Activity(ActivityKind::Kernel | ActivityKind::Graph, paradigm) => {
                    (OTF2_REGION_ROLE_FUNCTION, *paradigm)
                }
                RegionKind::Activity(ActivityKind::Copy | ActivityKind::Memset, paradigm) => {
                    (OTF2_REGION_ROLE_DATA_TRANSFER, *paradigm)
                }
                RegionKind::Activity(ActivityKind::CudaCall, _) => {
                    (OTF2_REGION_ROLE_WRAPPER, OTF2_PARADIGM_CUDA)
                }
                RegionKind::Activity(ActivityKind::Annotation | ActivityKind::Range, _) => {
                    (OTF2_REGION_ROLE_CODE, OTF2_PARADIGM_USER)
                }
                RegionKind::Activity(ActivityKind::MpiCall, _) => {
                    // Scalasca knows MPI's regions by this.
                    file = "MPI";
                    (mpi_role(&region.name), OTF2_PARADIGM_MPI)
                }
                RegionKind::Activity(ActivityKind::OpenMp, _) => {
                    (openmp_role(&region.name), OTF2_PARADIGM_OPENMP)
                }
                RegionKind::Activity(ActivityKind::KokkosRange, _) => {
                    (OTF2_REGION_ROLE_CODE, OTF2_PARADIGM_KOKKOS)
                }
                RegionKind::Root | RegionKind::Activity(ActivityKind::Remark, _) => {
                    (OTF2_REGION_ROLE_ARTIFICIAL, OTF2_PARADIGM_USER)
                }
            };
            let canonical = region.name.as_str();
            let name = match region.kind {
                RegionKind::Root => canonical.into(),
                _ => demangle(canonical),
            };
            writer.write(Def::Region {
                id,
                name: &name,
                canonical,
                description,
                role,
                paradigm,
                file,
            })?;
        }
        for (id, (name, members)) in (first_group..).zip(&groups) {
            let (kind, paradigm) = (OTF2_GROUP_TYPE_REGIONS, OTF2_PARADIGM_SAMPLING);
            writer.write(Def::Group { id, name, kind, paradigm, members })?;
        }
        Ok(())
    }
}

fn mpi_role(name: &str) -> OTF2_RegionRole_enum {
    /// The first row counts that has a part of the name.
    const ROLES: [(&str, OTF2_RegionRole_enum); 8] = [
        ("file_", OTF2_REGION_ROLE_FILE_IO),
        ("win_ put get accumulate fetch_ swap", OTF2_REGION_ROLE_RMA),
        ("barrier", OTF2_REGION_ROLE_BARRIER),
        ("allgather alltoall allreduce reduce_scatter", OTF2_REGION_ROLE_COLL_ALL2ALL),
        ("bcast scatter", OTF2_REGION_ROLE_COLL_ONE2ALL),
        ("gather reduce", OTF2_REGION_ROLE_COLL_ALL2ONE),
        ("scan", OTF2_REGION_ROLE_COLL_OTHER),
        ("send recv probe", OTF2_REGION_ROLE_POINT2POINT),
    ];
    let name = name.to_lowercase();
    let row = ROLES.iter().find(|(parts, _)| parts.split(' ').any(|part| name.contains(part)));
    row.map_or(OTF2_REGION_ROLE_FUNCTION, |row| row.1)
}

fn openmp_role(name: &str) -> OTF2_RegionRole_enum {
    match name {
        names::OPENMP_BARRIER => OTF2_REGION_ROLE_BARRIER,
        names::OPENMP_LOCK => OTF2_REGION_ROLE_CRITICAL,
        names::OPENMP_TASKS => OTF2_REGION_ROLE_TASK,
        _ => OTF2_REGION_ROLE_PARALLEL,
    }
}
