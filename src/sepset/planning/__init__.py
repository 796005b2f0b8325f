"""Orders, contraction trees and their costs. Structure only: no probability is read here."""
