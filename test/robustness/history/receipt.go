package history

import (
	"fmt"
	"strings"
)

// Transactions that share a commit overwrite each other's values, so the stored
// revisions alone do not tell which were applied. Their receipts do.
const (
	// ReceiptPrefix starts every key with receipts. Each caller has one of its own, or shares it with a few.
	ReceiptPrefix = "receipts."
	// JournalKey holds the latest receipts of some of the library's transactions, oldest first.
	JournalKey = ReceiptPrefix + "library"
	// OutsideKey holds the latest receipt of the outside writer, whose patches cannot append.
	OutsideKey = ReceiptPrefix + "outside"
	// JournalLength must exceed the number of transactions in one commit.
	JournalLength = 100
)

// Receipt names one run of an operation.
func Receipt(id string, run int) string { return fmt.Sprintf("%s#%d", id, run) }

// Signer returns the ID in a receipt.
func Signer(receipt string) string {
	id, _, _ := strings.Cut(receipt, "#")
	return id
}

// Sign returns the journal with one more receipt.
func Sign(journal, receipt string) string {
	receipts := append(strings.Fields(journal), receipt)
	return strings.Join(receipts[max(0, len(receipts)-JournalLength):], " ")
}
