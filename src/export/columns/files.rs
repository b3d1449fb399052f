//! The files of one table. Each column is a file of 64-bit words. A word is a float, or else a
//! value plus 1, or 0 for none.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

struct Column {
    /// Its `name`, its `kind`, and for the kind `lookup` the `fields` that its values index.
    layout: Value,
    out: BufWriter<File>,
    rows: u64,
}

pub struct Columns {
    stem: PathBuf,
    all: Vec<Column>,
    rows: u64,
}

impl Columns {
    /// Each word is a name, with a kind after `:` unless that is `number`.
    pub fn create(stem: PathBuf, words: &str) -> Result<Self> {
        let mut this = Self { stem, all: Vec::new(), rows: 0 };
        for word in words.split(' ') {
            let (name, kind) = word.split_once(':').unwrap_or((word, "number"));
            this.add(name, kind)?;
        }
        Ok(this)
    }

    pub fn add(&mut self, name: &str, kind: &str) -> Result<usize> {
        let file = File::create_new(self.stem.with_extension(self.all.len().to_string()))?;
        let layout = json!({"name": name, "kind": kind, "fields": []});
        self.all.push(Column { layout, out: BufWriter::with_capacity(1 << 16, file), rows: 0 });
        Ok(self.all.len() - 1)
    }

    #[inline]
    pub fn set(&mut self, column: usize, value: Option<u64>) -> Result<()> {
        let Column { out, rows, .. } = &mut self.all[column];
        if *rows <= self.rows {
            (*rows..self.rows).try_for_each(|_| out.write_all(&[0; 8]))?;
            out.write_all(&value.map_or(0, |value| value.wrapping_add(1)).to_ne_bytes())?;
            *rows = self.rows + 1;
        }
        Ok(())
    }

    /// Ends a row with the values of the first columns.
    #[inline]
    pub fn row<const N: usize>(&mut self, values: [Option<u64>; N]) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(column, value)| self.set(column, value))?;
        self.rows += 1;
        Ok(())
    }

    /// `entries` has an array of the `fields` for each value of the column.
    pub fn look_up(&mut self, column: usize, fields: &str, entries: impl Iterator<Item = Value>) {
        let entries = Vec::from_iter(entries);
        let field = |(at, name)| {
            json!([name, Vec::from_iter(entries.iter().map(|entry: &Value| &entry[at]))])
        };
        self.all[column].layout["fields"] = fields.split(' ').enumerate().map(field).collect();
    }

    /// The same for a column whose values index these texts.
    pub fn look_up_texts(&mut self, column: usize, field: &str, texts: Value) {
        self.all[column].layout["fields"] = json!([[field, texts]]);
    }

    pub fn finish(self) -> Result<Value> {
        let mut layouts = Vec::new();
        for column in self.all {
            column.out.into_inner()?.set_len(8 * self.rows)?;
            layouts.push(column.layout);
        }
        Ok(json!({"rows": self.rows, "columns": layouts}))
    }
}
