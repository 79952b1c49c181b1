// Package proof has the sections that count how often dsort is wrong.
package proof
