"""One synthetic invoice in each supported XML syntax."""

from types import SimpleNamespace

from pipeline.domain.pages import Page
from pipeline.engines.einvoices.extract import extract_einvoice

FIELDS = {
    "invoice_number": "NP-2025-0417",
    "issue_date": "2025-06-02",
    "due_date": "2025-07-02",
    "supplier_name": "Nordlicht Bürobedarf GmbH",
    "buyer_name": "Atelier Quenelle SARL",
    "supplier_vat_number": "DE811111113",
    "buyer_vat_number": "FR40303265045",
    "purchase_order": "PO-77",
    "iban": "DE89370400440532013000",
    "currency": "EUR",
    "net_amount": "1000.00",
    "tax_amount": "190.00",
    "total_amount": "1190.00",
    "amount_due": "1190.00",
    "credit_note": "false",
    "type_code": "380",
}
_TEMPLATE_DEFAULTS = {"code": "380", "quantity": "400", "totals": "", "payment": ""}


def build_cii(**overrides):
    values = SimpleNamespace(**FIELDS | _TEMPLATE_DEFAULTS | overrides)
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<CrossIndustryInvoice xmlns="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100">
<ExchangedDocument><ID>{values.invoice_number}</ID><TypeCode>{values.code}</TypeCode>
  <IssueDateTime>
    <DateTimeString>{values.issue_date.replace("-", "")}</DateTimeString>
  </IssueDateTime>
</ExchangedDocument>
<SupplyChainTradeTransaction>
<IncludedSupplyChainTradeLineItem>
  <SpecifiedTradeProduct><Name>Folder</Name></SpecifiedTradeProduct>
  <SpecifiedLineTradeAgreement><NetPriceProductTradePrice>
    <ChargeAmount>250.0000</ChargeAmount><BasisQuantity>100</BasisQuantity>
  </NetPriceProductTradePrice></SpecifiedLineTradeAgreement>
  <SpecifiedLineTradeDelivery><BilledQuantity>{values.quantity}</BilledQuantity>
  </SpecifiedLineTradeDelivery>
  <SpecifiedLineTradeSettlement>
    <ApplicableTradeTax><RateApplicablePercent>19.00</RateApplicablePercent></ApplicableTradeTax>
    <SpecifiedTradeSettlementLineMonetarySummation>
      <LineTotalAmount>{values.net_amount}</LineTotalAmount>
    </SpecifiedTradeSettlementLineMonetarySummation>
  </SpecifiedLineTradeSettlement>
</IncludedSupplyChainTradeLineItem>
<ApplicableHeaderTradeAgreement>
  <SellerTradeParty><Name>{values.supplier_name}</Name>
    <SpecifiedTaxRegistration><ID schemeID="FC">201/555/01234</ID></SpecifiedTaxRegistration>
    <SpecifiedTaxRegistration><ID schemeID="VA">{values.supplier_vat_number}</ID>
    </SpecifiedTaxRegistration></SellerTradeParty>
  <BuyerTradeParty><Name>{values.buyer_name}</Name>
    <SpecifiedTaxRegistration><ID schemeID="VA">{values.buyer_vat_number}</ID>
    </SpecifiedTaxRegistration></BuyerTradeParty>
  <BuyerOrderReferencedDocument><IssuerAssignedID>{values.purchase_order}</IssuerAssignedID>
  </BuyerOrderReferencedDocument>
</ApplicableHeaderTradeAgreement>
<ApplicableHeaderTradeSettlement><InvoiceCurrencyCode>{values.currency}</InvoiceCurrencyCode>
  <SpecifiedTradeSettlementPaymentMeans>{values.payment}<PayeePartyCreditorFinancialAccount>
    <IBANID>{values.iban}</IBANID>
  </PayeePartyCreditorFinancialAccount></SpecifiedTradeSettlementPaymentMeans>
  <ApplicableTradeTax><CalculatedAmount>{values.tax_amount}</CalculatedAmount>
    <BasisAmount>{values.net_amount}</BasisAmount><RateApplicablePercent>19</RateApplicablePercent>
  </ApplicableTradeTax>
  <SpecifiedTradePaymentTerms><DueDateDateTime>
    <DateTimeString>{values.due_date.replace("-", "")}</DateTimeString>
  </DueDateDateTime></SpecifiedTradePaymentTerms>
  <SpecifiedTradeSettlementHeaderMonetarySummation>{values.totals}
    <TaxBasisTotalAmount>{values.net_amount}</TaxBasisTotalAmount>
    <TaxTotalAmount currencyID="SEK">2090.00</TaxTotalAmount>
    <TaxTotalAmount currencyID="{values.currency}">{values.tax_amount}</TaxTotalAmount>
    <GrandTotalAmount>{values.total_amount}</GrandTotalAmount>
    <DuePayableAmount>{values.amount_due}</DuePayableAmount>
  </SpecifiedTradeSettlementHeaderMonetarySummation>
</ApplicableHeaderTradeSettlement>
</SupplyChainTradeTransaction>
</CrossIndustryInvoice>"""


def build_zugferd_1(**overrides):
    xml = build_cii(**overrides)
    for cii_tag, zugferd_tag in [
        ("CrossIndustryInvoice", "CrossIndustryDocument"),
        ("ExchangedDocument", "HeaderExchangedDocument"),
        ("SupplyChainTradeTransaction", "SpecifiedSupplyChainTradeTransaction"),
        ("ApplicableHeader", "ApplicableSupplyChain"),
        ("SpecifiedLine", "SpecifiedSupplyChain"),
        ("HeaderMonetary", "Monetary"),
        ("LineMonetary", "Monetary"),
        ("RateApplicablePercent", "ApplicablePercent"),
        ("IssuerAssignedID", "ID"),
    ]:
        xml = xml.replace(cii_tag, zugferd_tag)
    return xml


def build_ubl(root="Invoice", **overrides):
    values = SimpleNamespace(**FIELDS | _TEMPLATE_DEFAULTS | overrides)
    quantity_tag = "InvoicedQuantity" if root == "Invoice" else "CreditedQuantity"
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<u:{root} xmlns:u="urn:oasis:names:specification:ubl:schema:xsd:{root}-2">
<ID>{values.invoice_number}</ID><IssueDate>{values.issue_date}</IssueDate>
<InvoiceTypeCode>{values.code}</InvoiceTypeCode><DocumentCurrencyCode>{values.currency}</DocumentCurrencyCode>
<OrderReference><ID>{values.purchase_order}</ID></OrderReference>
<AccountingSupplierParty><Party><PartyName><Name>Paperboat</Name></PartyName>
  <PartyTaxScheme><CompanyID>201/555/01234</CompanyID><TaxScheme><ID>FC</ID></TaxScheme>
  </PartyTaxScheme>
  <PartyTaxScheme><CompanyID>{values.supplier_vat_number}</CompanyID><TaxScheme><ID>VAT</ID></TaxScheme>
  </PartyTaxScheme>
  <PartyLegalEntity><RegistrationName>{values.supplier_name}</RegistrationName></PartyLegalEntity>
</Party></AccountingSupplierParty>
<AccountingCustomerParty><Party><PartyName><Name>{values.buyer_name}</Name></PartyName>
  <PartyTaxScheme><CompanyID>{values.buyer_vat_number}</CompanyID><TaxScheme><ID>VAT</ID></TaxScheme>
  </PartyTaxScheme>
</Party></AccountingCustomerParty>
<PaymentMeans><PaymentDueDate>{values.due_date}</PaymentDueDate>
  <PayeeFinancialAccount><ID>{values.iban}</ID></PayeeFinancialAccount></PaymentMeans>
<TaxTotal><TaxAmount currencyID="SEK">2090.00</TaxAmount></TaxTotal>
<TaxTotal><TaxAmount currencyID="{values.currency}">{values.tax_amount}</TaxAmount>
  <TaxSubtotal><TaxableAmount>{values.net_amount}</TaxableAmount><TaxAmount>{values.tax_amount}</TaxAmount>
  <TaxCategory><Percent>19</Percent></TaxCategory></TaxSubtotal></TaxTotal>
<LegalMonetaryTotal>{values.totals}<TaxExclusiveAmount>{values.net_amount}</TaxExclusiveAmount>
  <TaxInclusiveAmount>{values.total_amount}</TaxInclusiveAmount>
  <PayableAmount currencyID="EUR">{values.amount_due}</PayableAmount></LegalMonetaryTotal>
<{root}Line><{quantity_tag}>{values.quantity}</{quantity_tag}>
  <LineExtensionAmount>{values.net_amount}</LineExtensionAmount>
  <Item><Name>Folder</Name><ClassifiedTaxCategory><Percent>19</Percent></ClassifiedTaxCategory></Item>
  <Price><PriceAmount>2.5</PriceAmount></Price></{root}Line>
</u:{root}>"""


def extract_xml(xml, pages=None):
    data = xml.encode() if isinstance(xml, str) else xml
    return extract_einvoice(data, pages or [Page(1, 1, 1, engine="xml")])


def get_row_values(row):
    return {name: cell.value for name, cell in row.items()}
